-- The values of one layout that are packed one after another.
return function(layout, packed)
  local values, at = {}, 1
  while at <= #packed do
    values[#values + 1], at = layout.unpack(packed, at)
  end
  return values
end
