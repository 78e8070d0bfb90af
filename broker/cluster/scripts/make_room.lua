#!lua flags=allow-oom
-- Frees memory in a full Redis: trims an eighth of the stream or, if the stream is empty, drops
-- some of the oldest notes. Returns how much it removed.
--
-- KEYS: the stream, the epochs and the notes.
-- ARGV: the epoch and the number of the last entry that may be trimmed.

local stream, epochs, notes = unpack(KEYS)
local limit_epoch, limit_number = ARGV[1], tonumber(ARGV[2])

local read = redis.call('XREAD', 'COUNT', 1, 'STREAMS', stream, '0-0')
if not read then
    return redis.call('EXISTS', notes) == 1 and redis.call('ZREMRANGEBYRANK', notes, 0, 9999) or 0
end

local epoch, number = string.match(read[1][2][1][1], '(%d+)-(%d+)')
number = tonumber(number)
local last
if epoch == limit_epoch then
    last = limit_number
elseif tonumber(epoch) < tonumber(limit_epoch) then
    last = math.max(tonumber(redis.call('HGET', epochs, epoch) or number + 8000), number)
end
if not last or last < number then
    return 0
end
local keep_from = number + math.ceil((last - number + 1) / 8)
return redis.call('XTRIM', stream, 'MINID', string.format('%s-%.0f', epoch, keep_from))
