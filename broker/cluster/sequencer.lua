#!lua
-- Runs in Redis, once for each batch that a node sends. It alone writes the stream, and it decides
-- all that the nodes must agree on: ids, idempotency keys, ends and waits.
--
-- KEYS: the stream. Every other key is its name and a suffix; docs/cluster.md lists them.
-- ARGV: max_events, replicas, the highest id that the node has seen (epoch, number), a random
--       number below 1000, and then the operations, each a name and its arguments.
-- Reply: the stream's last id, the number of replicas online, and a result for each operation;
--        no results if there are too few replicas.

local stream = KEYS[1]
local meta, epochs = stream .. ':meta', stream .. ':epochs'
local due, waits, revoked = stream .. ':due', stream .. ':waits', stream .. ':revoked'
local call = redis.call

local taken = 0
local function take()
    taken = taken + 1
    return ARGV[taken]
end

-- Lua would print a large number with an exponent.
local function whole(number)
    return string.format('%.0f', number)
end

local max_events, replicas = take(), tonumber(take())
local seen_epoch, seen_number, salt = take(), tonumber(take()), tonumber(take())

local clock = call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local now_ms, stamp = math.floor(now_us / 1000), whole(now_us)

local state = call('HMGET', meta, 'last', 'replid', 'run')
local last = state[1]
local epoch, number = string.match(last or '0-0', '(%d+)-(%d+)')
local changed = false

local function add(kind, body)
    last = call('XADD', stream, epoch .. '-*', 'kind', kind, 'time', stamp, 'body', body)
    changed = true
    return last
end

-- Epochs. Whenever this server may lack entries that another gave out, numbering starts afresh
-- under a larger epoch, so no id ever names two events.

local replication = call('INFO', 'replication')
local replid = string.match(replication, 'master_replid:(%x+)')

local function server_changed()
    if replid == state[2] then
        return false
    end
    local run = string.match(call('INFO', 'server'), 'run_id:(%x+)')
    call('HSET', meta, 'replid', replid, 'run', run)
    -- A master also draws a new replication id when its first replica comes.
    return run ~= state[3] or not string.find(replication, 'master_replid2:0+\r')
end

-- True, the first time that it is heard of, if the node has seen an id that this server never had.
local function node_saw_lost_entries()
    if seen_epoch == '0' then
        return false
    end
    local reached = seen_epoch == epoch and number or call('HGET', epochs, seen_epoch)
    if reached and seen_number <= tonumber(reached) then
        return false
    end
    call('HSET', epochs, seen_epoch, whole(seen_number))
    return true
end

local lost = node_saw_lost_entries()
local behind = lost and tonumber(seen_epoch) >= tonumber(epoch)
if server_changed() or behind or not last or call('EXISTS', stream) == 0 then
    if last then
        call('HSETNX', epochs, epoch, number)
    end
    epoch = whole(math.max(now_us, epoch + 1, seen_epoch + 1) + salt)
    add('epoch', not lost and last or '')
elseif lost then
    add('loss', '')
end

-- Ends and waits.

local has_waits = call('EXISTS', due) == 1

local function end_key(topic)
    return stream .. ':end:' .. topic
end

local function finish(topic, reason, max_age)
    local id = add(reason, topic)
    call('SET', end_key(topic), id, 'PX', max_age)
    if has_waits then
        call('ZREM', due, topic)
        call('HDEL', waits, topic)
    end
    return id
end

local function restart_wait(topic, duration, max_age)
    if duration ~= '0' then
        call('HSET', waits, topic, duration .. ' ' .. max_age)
        has_waits = true
    else
        duration = has_waits and string.match(call('HGET', waits, topic) or '', '%d+')
    end
    if duration then
        call('ZADD', due, whole(now_ms + duration + 1), topic)
    end
end

-- Operations. A result is an id, 'conflict', 'finished TOPIC', or '' for nothing to say.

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
            restart_wait(topic.name, duration, topic.max_age)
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

-- For a wait that the node knows of and Redis has lost.
function operations.abandon()
    local topic = take_topics()[1]
    if not call('ZSCORE', due, topic.name) and call('EXISTS', end_key(topic.name)) == 0 then
        finish(topic.name, 'abandoned', topic.max_age)
    end
    return ''
end

-- Also kept apart from the stream, for nodes that join after it has been trimmed.
function operations.revoke()
    local body, until_ms = take(), take()
    call('ZREMRANGEBYSCORE', revoked, '-inf', whole(now_ms))
    call('ZADD', revoked, until_ms, body)
    return add('revoke', body)
end

function operations.close()
    return add('close', take())
end

if has_waits then
    for _, topic in ipairs(call('ZRANGE', due, '-inf', whole(now_ms), 'BYSCORE', 'LIMIT', 0, 1000)) do
        finish(topic, 'abandoned', string.match(call('HGET', waits, topic) or '', ' (%d+)') or 1)
    end
end

local _, online = string.gsub(replication, 'state=online', '')
local reply = {false, online}
while taken < #ARGV and online >= replicas do
    reply[#reply + 1] = operations[take()]()
    -- WAIT counts from the caller's last write, and the answer to a repeat must wait too.
    changed = true
end
if changed then
    call('HSET', meta, 'last', last)
    call('XTRIM', stream, 'MAXLEN', max_events)
end
reply[1] = last
return reply
