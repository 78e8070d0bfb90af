#!lua flags=allow-oom
-- Removes deleted events from the stream, with their idempotency keys, and leaves a note in the
-- place of each. eraser.c decides which.
--
-- KEYS: the stream, the notes, the eraser's lease, and the events' idempotency keys.
-- ARGV: the number of notes to keep, the lease's duration in milliseconds, and for each event its
--       id, its note, and '1' if it has a key.

local stream, notes, lease = KEYS[1], KEYS[2], KEYS[3]
local key_index = 3

redis.call('SET', lease, '', 'PX', ARGV[2])
for i = 3, #ARGV, 3 do
    local id = ARGV[i]
    if redis.call('XDEL', stream, id) == 1 then
        redis.call('ZADD', notes, 0, ARGV[i + 1])
    end
    if ARGV[i + 2] == '1' then
        key_index = key_index + 1
        -- The key may have been used again, for a later event.
        if string.match(redis.call('GET', KEYS[key_index]) or '', '%S+') == id then
            redis.call('DEL', KEYS[key_index])
        end
    end
end
return redis.call('ZREMRANGEBYRANK', notes, 0, string.format('%.0f', -ARGV[1] - 1))
