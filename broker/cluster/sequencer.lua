#!lua
-- Redis runs this script once for each batch of operations that a node sends. Nothing else writes
-- to the Redis stream, so the script decides everything that the nodes must agree on: event ids,
-- idempotency keys, which topics are finished, and the finish_after timers.
--
-- KEYS:  the Redis stream. Every other key is that name plus a suffix; docs/reference/redis.md
--        lists them.
-- ARGV:  max_events, replicas, the highest id that the node has seen (as epoch and number), and a
--        random number below 1000. The operations follow, each as a name and its arguments.
-- Reply: the stream's last id, the number of replicas online, and one result for each operation.
--        If too few replicas are online, no operation runs and there are no results.
--
-- Lines that hold only a comment are emptied before the script is sent (see script.c).

local stream = KEYS[1]
local meta, epochs = stream .. ':meta', stream .. ':epochs'
-- A finish timer is stored in two places: `due` is a sorted set of topics by deadline, and `timers`
-- is a hash from topic to "duration max_age".
local due, timers, revoked = stream .. ':due', stream .. ':waits', stream .. ':revoked'
local call = redis.call

local taken = 0
-- Returns the next unread element of ARGV.
local function take()
    taken = taken + 1
    return ARGV[taken]
end

-- Formats an integer. By default, Lua would print a large one with an exponent.
local function decimal(number)
    return string.format('%.0f', number)
end

local max_events, replicas = take(), tonumber(take())
local seen_epoch, seen_number, salt = take(), tonumber(take()), tonumber(take())

local clock = call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local now_ms, stamp = math.floor(now_us / 1000), decimal(now_us)

local state = call('HMGET', meta, 'last', 'replid', 'run')
local last = state[1]
local epoch, number = string.match(last or '0-0', '(%d+)-(%d+)')
local changed = false

-- Appends an entry to the stream, and returns its id.
local function add(kind, body)
    last = call('XADD', stream, epoch .. '-*', 'kind', kind, 'time', stamp, 'body', body)
    changed = true
    return last
end

-- An id is <epoch>-<number>. After a restart or a failover, this server may lack entries whose ids
-- were already given out. Numbering then starts again under a larger epoch, so that no id is ever
-- used for two events. The `epochs` hash holds the last number that each earlier epoch reached.

local replication = call('INFO', 'replication')
local replid = string.match(replication, 'master_replid:(%x+)')

-- True if Redis has restarted or failed over since the script last ran.
local function server_changed()
    if replid == state[2] then
        return false
    end
    local run = string.match(call('INFO', 'server'), 'run_id:(%x+)')
    call('HSET', meta, 'replid', replid, 'run', run)
    -- A master also gets a new replication id when its first replica connects. That is no change
    -- of server: the run id is the same, and there is no previous replication id.
    return run ~= state[3] or not string.find(replication, 'master_replid2:0+\r')
end

-- True if the node has seen an id that this server never had. The id is then recorded, so that each
-- loss is reported only once.
local function node_saw_lost_entries()
    if seen_epoch == '0' then
        return false
    end
    local reached = seen_epoch == epoch and number or call('HGET', epochs, seen_epoch)
    if reached and seen_number <= tonumber(reached) then
        return false
    end
    call('HSET', epochs, seen_epoch, decimal(seen_number))
    return true
end

local lost = node_saw_lost_entries()
local behind = lost and tonumber(seen_epoch) >= tonumber(epoch)
if server_changed() or behind or not last or call('EXISTS', stream) == 0 then
    if last then
        call('HSETNX', epochs, epoch, number)
    end
    epoch = decimal(math.max(now_us, epoch + 1, seen_epoch + 1) + salt)
    add('epoch', not lost and last or '')
elseif lost then
    add('loss', '')
end

-- Finished topics and finish timers.

local has_timers = call('EXISTS', due) == 1

local function end_key(topic)
    return stream .. ':end:' .. topic
end

local function finish(topic, reason, max_age)
    local id = add(reason, topic)
    call('SET', end_key(topic), id, 'PX', max_age)
    if has_timers then
        call('ZREM', due, topic)
        call('HDEL', timers, topic)
    end
    return id
end

-- A duration of '0' means that the event gave none: the topic's existing timer, if any, restarts.
local function restart_timer(topic, duration, max_age)
    if duration ~= '0' then
        call('HSET', timers, topic, duration .. ' ' .. max_age)
        has_timers = true
    else
        duration = has_timers and string.match(call('HGET', timers, topic) or '', '%d+')
    end
    if duration then
        call('ZADD', due, decimal(now_ms + duration + 1), topic)
    end
end

-- The operations. Each returns an id, 'conflict' (the idempotency key was used for other content),
-- 'finished TOPIC' (that topic takes no more events), or '' if it has no result.

local function take_topics()
    local topics = {}
    for i = 1, tonumber(take()) do
        topics[i] = {name = take(), max_age = take()}
    end
    return topics
end

local operations = {}

function operations.publish()
    local body, key, digest, key_age = take(), take(), take(), take()
    local final, duration, topics = take(), take(), take_topics()
    key = key ~= '' and stream .. ':key:' .. key
    local known = key and call('GET', key)
    if known then
        local id, first_digest = string.match(known, '(%S+) (%S+)')
        return first_digest == digest and id or 'conflict'
    end
    for _, topic in ipairs(topics) do
        if call('EXISTS', end_key(topic.name)) == 1 then
            return 'finished ' .. topic.name
        end
    end

    local id = add('event', body)
    if key then
        call('SET', key, id .. ' ' .. digest, 'PX', key_age)
    end
    for _, topic in ipairs(topics) do
        if final == '1' then
            finish(topic.name, 'finished', topic.max_age)
        else
            restart_timer(topic.name, duration, topic.max_age)
        end
    end
    return id
end

function operations.finish()
    local id
    for _, topic in ipairs(take_topics()) do
        id = call('GET', end_key(topic.name)) or finish(topic.name, 'finished', topic.max_age)
    end
    return id
end

-- A node sends this when one of its own finish timers is overdue. It ends the topic only if Redis
-- has lost that timer.
function operations.abandon()
    local topic = take_topics()[1]
    if not call('ZSCORE', due, topic.name) and call('EXISTS', end_key(topic.name)) == 0 then
        finish(topic.name, 'abandoned', topic.max_age)
    end
    return ''
end

-- A revocation is also stored in its own key, for nodes that join after the stream was trimmed.
function operations.revoke()
    local body, until_ms = take(), take()
    call('ZREMRANGEBYSCORE', revoked, '-inf', decimal(now_ms))
    call('ZADD', revoked, until_ms, body)
    return add('revoke', body)
end

function operations.close()
    return add('close', take())
end

-- Fire the finish timers that are due, and then run the operations.

if has_timers then
    local expired = call('ZRANGE', due, '-inf', decimal(now_ms), 'BYSCORE', 'LIMIT', 0, 1000)
    for _, topic in ipairs(expired) do
        finish(topic, 'abandoned', string.match(call('HGET', timers, topic) or '', ' (%d+)') or 1)
    end
end

local _, online = string.gsub(replication, 'state=online', '')
local reply = {false, online}
while taken < #ARGV and online >= replicas do
    reply[#reply + 1] = operations[take()]()
    -- Force a write even if the operation only repeated an earlier one. The node's WAIT covers
    -- the writes of its own connection, and a repeat must not be confirmed before the replicas
    -- have the original.
    changed = true
end
if changed then
    call('HSET', meta, 'last', last)
    call('XTRIM', stream, 'MAXLEN', max_events)
end
reply[1] = last
return reply
