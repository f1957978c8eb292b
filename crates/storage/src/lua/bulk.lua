-- Gathers writes to the same key into one command, since a command costs far more than an
-- argument. One bulk takes one kind of command per key, and fewer than 8,000 arguments for it.
local bulk = {}

function bulk.add(commands, name, key, first, second)
  local command = commands[key]
  if not command then
    command = { name, key }
    commands[key] = command
    commands[#commands + 1] = command
  end
  local length = #command
  command[length + 1] = first
  command[length + 2] = second
end

function bulk.run(commands)
  for _, command in ipairs(commands) do
    redis.call(unpack(command))
  end
end

return bulk
