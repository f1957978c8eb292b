-- The frame of every script. As elsewhere in Lua, a module runs when it is first required, so a
-- script pays only for those on the path that it takes.
local modules = {}

local function run(name, require) -- luacheck: ignore require
  -- script.rs puts a branch for each module here.
  error('no module is named ' .. name)
end

local function require(name)
  local module = modules[name] or run(name, require)
  modules[name] = module
  return module
end

return require 'main'
