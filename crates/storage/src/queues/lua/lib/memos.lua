-- What each deduplication id and receive attempt id of the last five minutes led to.
local keys = require 'queues.keys'
local memos = require 'memos'
local queue = require 'queues.queue'

return memos(keys, queue, 5 * 60 * 1000)
