-- The first rank from `low` up to `high` that passes a test which all later ones pass too, or else `high`.
return function(low, high, passes)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if passes(middle) then
      high = middle
    else
      low = middle + 1
    end
  end
  return low
end
