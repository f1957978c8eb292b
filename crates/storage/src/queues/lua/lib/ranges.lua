-- Reads the ranges of receipts that a script is given; see `ReceiptRange` in receipt.rs. Also returns,
-- for each, the name of the run that its lease would belong to.
local layout = require 'layouts.receipt_range'

return function(packed)
  local ranges, names, at = {}, {}, 1
  while at <= #packed do
    local range
    range, at = layout.unpack(packed, at)
    ranges[#ranges + 1] = range
    names[#ranges] = string.sub(range.first, 1, -2) .. string.sub(range.lease, -1)
  end
  return ranges, names
end
