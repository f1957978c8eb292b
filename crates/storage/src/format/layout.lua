-- The Lua side of one `layout!`. layout.rs fills in its format and repeats each FIELD.
local layout = {}

function layout.pack(value)
  return struct.pack('FORMAT', value.FIELD)
end

-- Also returns where the next value begins.
function layout.unpack(packed, at)
  local FIELD, next_at = struct.unpack('FORMAT', packed, at)
  return { FIELD = FIELD }, next_at
end

return layout
