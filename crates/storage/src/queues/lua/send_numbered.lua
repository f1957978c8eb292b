#!lua
-- As send.lua, when some of the calls are producers' numbered batches. A queue remembers only each
-- producer's last, so what it remembers does not grow with the rate.
--   ARGV   as for send.lua, but the fourth has a `Part` for each call, packed
--   Reply  as for send.lua; or, having stored nothing, a list if any batch may not be new. That has the
--          `Remembered` of the first such, if there is one.
local answer_layout = require 'layouts.answer'
local intake = require 'queues.intake'
local memos = require 'queues.memos'
local part_layout = require 'layouts.part'
local remembered_layout = require 'layouts.remembered'
local unpack_all = require 'unpack_all'

local parts, names, footprint = unpack_all(part_layout, ARGV[4]), {}, 0
for _, part in ipairs(parts) do
  part.name = part.producer ~= '' and 'producer ' .. part.producer or nil
  names[#names + 1], footprint = part.name, footprint + part.footprint
end

local gate = {}

function gate.refusal()
  local notes, is_here = memos.get_all(names), {}
  for _, part in ipairs(parts) do
    if part.name then
      local note = notes[part.name]
      if is_here[part.name] or (note and remembered_layout.unpack(note).sequence >= part.sequence) then
        return { note }
      end
      is_here[part.name] = true
    end
  end
  return intake.own_refusal(footprint)
end

function gate.note(_, answers)
  local noted, notes, at = {}, {}, 1
  for _, part in ipairs(parts) do
    local from = at
    for _ = 1, part.handlings do
      at = select(2, answer_layout.unpack(answers, at))
    end
    if part.name and part.footprint > 0 then
      part.answers = string.sub(answers, from, at - 1)
      noted[#noted + 1], notes[part.name] = part.name, remembered_layout.pack(part)
    end
  end
  if #noted > 0 then
    memos.put_all(noted, notes)
  end
end

return intake.store(ARGV[3] ~= '' and require 'queues.handling', gate)
