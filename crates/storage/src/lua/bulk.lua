-- Gathers writes to the same key into one command, since a command costs far more than an
-- argument. One bulk takes one kind of command per key, and fewer than 8,000 arguments for it.
local bulk = {}

function bulk.add(commands, name, key, first, second)
  local command = commands[key]
  if command then
    local length = #command
    command[length + 1] = first
    command[length + 2] = second
  else
    command = { name, key, first, second }
    commands[key] = command
    commands[#commands + 1] = command
  end
end

function bulk.run(commands)
  for i = 1, #commands do
    redis.call(unpack(commands[i]))
  end
end

local last_number, last_digits

-- A whole number as an argument. The store's own conversion costs more than the write that it is for.
function bulk.digits(number)
  if number ~= last_number then
    last_number, last_digits = number, string.format('%d', number)
  end
  return last_digits
end

return bulk
