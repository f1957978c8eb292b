#!lua flags=allow-oom
-- Removes what is left of a queue's format-1 keys. Other queues' conversions read its arrivals, so
-- this waits until all are converted.
--   Reply  1
local format_1 = require 'migrations.format_1'

for _, key in pairs(format_1.keys) do
  redis.call('UNLINK', key)
end
return 1
