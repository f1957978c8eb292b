#!lua flags=no-writes
-- Reads a run and an envelope, and writes them again.
--   ARGV   the two, packed
--   Reply  the run, the envelope, and a field of each
local envelope_layout = require 'layouts.envelope'
local run_layout = require 'layouts.run'

local run, at = run_layout.unpack(ARGV[1])
local envelope = envelope_layout.unpack(ARGV[1], at)
return { run_layout.pack(run), envelope_layout.pack(envelope), envelope.hidden_until, run.ends }
