#!lua
-- Runs one transaction: "if these keys hold these values, append these entries and change those
-- keys". The node has made every decision (broker/rules/rules.c). The script adds what only Redis
-- can: the ids, the time and the trimming. transaction.c builds the arguments and reads the reply.
--
-- Nodes of release 1 may run their own script on the same keys, so `meta`, `epochs` and the layout
-- of an entry must stay as they are. docs/reference/redis.md lists the keys.
--
-- Lines that hold only a comment are emptied before the script is sent (see script.c).

local FIXED_KEYS = 11
local stream, meta, epochs, node, sizes, notes = unpack(KEYS, 1, 6)
local timer_keys, deadline_keys = {KEYS[7], KEYS[8]}, {KEYS[9], KEYS[10]}
local call = redis.call

local taken = 0
-- Returns the next `count` unread elements of ARGV.
local function take(count)
    taken = taken + count
    return unpack(ARGV, taken - count + 1, taken)
end

local function take_number()
    taken = taken + 1
    return tonumber(ARGV[taken])
end

-- Formats an integer. By default, Lua would print a large one with an exponent.
local function decimal(number)
    return string.format('%.0f', number)
end

local function split_id(id)
    local epoch, number = string.match(id, '(%d+)-(%d+)')
    return epoch, tonumber(number)
end

local clock = call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local now_ms, stamp = math.floor(now_us / 1000), decimal(now_us)
local last, known_replid, known_run, total_bytes, deleted, erased =
    unpack(call('HMGET', meta, 'last', 'replid', 'run', 'bytes', 'deleted', 'erased'))
local epoch, number = split_id(last or '0-0')

-- Epochs. Whenever this server may lack entries that a server has given out, numbering starts again
-- under a larger epoch, so that no id ever names two events.

local function server_changed(replid, run, was_promoted)
    if replid == '' or replid == known_replid then
        return false
    end
    call('HSET', meta, 'replid', replid, 'run', run)
    -- A master also draws a new replication id when its first replica connects.
    return run ~= known_run or was_promoted == '1'
end

-- True if the node has seen an id that this server never had, but only the first time.
local function node_saw_lost_entries(seen_epoch, seen_number)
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

local function add_marker(kind, body)
    last = call('XADD', stream, epoch .. '-*', 'kind', kind, 'time', stamp, 'body', body)
    call('HSET', meta, 'last', last)
end

local function check_epoch()
    local changed = server_changed(take(3))
    local seen_epoch, seen_number = split_id(take(1))
    local salt = take_number()
    local lost = node_saw_lost_entries(seen_epoch, seen_number)
    local behind = lost and tonumber(seen_epoch) >= tonumber(epoch)
    if changed or behind or not last or call('EXISTS', stream) == 0 then
        if last then
            call('HSETNX', epochs, epoch, decimal(number))
        end
        epoch = decimal(math.max(now_us, epoch + 1, seen_epoch + 1) + salt)
        add_marker('epoch', not lost and last or '')
    elseif lost then
        add_marker('loss', '')
    end
end

-- Guards. `facts` collects what the node needs to decide again, as key, field and value.

local facts, values, holds = {}, {}, true

local function add_fact(key, field, value)
    local length = #facts
    facts[length + 1], facts[length + 2], facts[length + 3] = key, field, value
end

-- Most clusters have no timers of one kind or the other, so this saves a call for each topic.
local existing = {}
local function exists(key)
    if existing[key] == nil then
        existing[key] = call('EXISTS', key) == 1
    end
    return existing[key]
end

-- Lua can pass only a few thousand arguments to a call.
local CHUNK = 1000

local function check_absent_keys(count)
    for first = FIXED_KEYS + 1, FIXED_KEYS + count, CHUNK do
        local final = math.min(first + CHUNK - 1, FIXED_KEYS + count)
        if call('EXISTS', unpack(KEYS, first, final)) > 0 then
            holds = false
            for i = first, final do
                local value = call('GET', KEYS[i])
                if value then
                    add_fact(KEYS[i], '', value)
                end
            end
        end
    end
end

-- Checks that the next `count` arguments are fields of no hash in `timer_keys`.
local function check_absent_fields(count)
    for _, key in ipairs(timer_keys) do
        if count > 0 and exists(key) then
            for first = taken + 1, taken + count, CHUNK do
                local final = math.min(first + CHUNK - 1, taken + count)
                for i, value in ipairs(call('HMGET', key, unpack(ARGV, first, final))) do
                    if value then
                        holds = false
                        add_fact(key, ARGV[first + i - 1], value)
                    end
                end
            end
        end
    end
    taken = taken + count
end

local sources = {}

function sources.string(key)
    return call('GET', key)
end

function sources.field(key, field)
    return exists(key) and call('HGET', key, field)
end

function sources.deadline(key, member)
    local deadline = call('ZSCORE', key, member)
    return deadline and (tonumber(deadline) <= now_ms and 'due' or 'later')
end

-- Each guard is a source, a key, a field and a pattern. This check must come last, because it adds
-- its facts only if some guard has failed.
local function check_patterns(count)
    local argv, find = ARGV, string.find
    for i = 1, count do
        local at = taken + 4 * i - 3
        local value = sources[argv[at]](argv[at + 1], argv[at + 2]) or ''
        values[i] = value
        holds = holds and find(value, argv[at + 3]) ~= nil
    end
    for i = 1, holds and 0 or count do
        add_fact(argv[taken + 4 * i - 2], argv[taken + 4 * i - 1], values[i])
    end
    taken = taken + 4 * count
end

local function check_deletions_are_read(read_through)
    if deleted and read_through ~= '' then
        local deleted_epoch, deleted_number = split_id(deleted)
        local read_epoch, read_number = split_id(read_through)
        if tonumber(deleted_epoch) > tonumber(read_epoch) or
            deleted_epoch == read_epoch and deleted_number > read_number then
            holds = false
        end
    end
end

-- Entries and writes.

local ids = {}

local function add_entries(count)
    local next_id, argv = epoch .. '-*', ARGV
    for i = 1, count do
        local at = taken + 2 * i
        ids[i] = call('XADD', stream, next_id, 'kind', argv[at - 1], 'time', stamp, 'body', argv[at])
    end
    taken = taken + 2 * count
    last = ids[count]
end

-- `sizes` holds the ids of some entries, scored by the number of bytes that were added before them.
local function trim_by_size(max_bytes, before, after)
    local step = math.ceil(max_bytes / 32)
    if math.floor(before / step) == math.floor(after / step) then
        return
    end
    call('ZADD', sizes, decimal(before), ids[1])
    local oldest = math.min(after + step - max_bytes, before)
    call('ZREMRANGEBYSCORE', sizes, '-inf', '(' .. decimal(oldest))
    if oldest > 0 then
        call('XTRIM', stream, 'MINID', call('ZRANGE', sizes, 0, 0)[1])
    end
end

local max_events, max_bytes, max_notes = take(1), take_number(), take_number()
local writes = {}

-- Runs a command as it is.
function writes.call()
    call(take(take_number()))
end

-- Sets a key to the id of one of this transaction's entries, followed by a text.
function writes.id()
    local key, entry, suffix, lifetime_ms = take(4)
    call('SET', key, ids[entry + 1] .. suffix, 'PX', lifetime_ms)
end

-- Sets a hash's field to a text, followed by the id of one of this transaction's entries.
function writes.field()
    local key, field, prefix, entry = take(4)
    call('HSET', key, field, prefix .. ids[entry + 1])
end

local deadlines = {}
function writes.deadline()
    local key, member, duration_ms = take(3)
    deadlines[duration_ms] = deadlines[duration_ms] or decimal(now_ms + duration_ms + 1)
    call('ZADD', key, deadlines[duration_ms], member)
end

-- Notes that one of this transaction's entries is a deletion. entry_codec.h describes a note.
function writes.deletion()
    local entry, text = take(2)
    deleted = ids[entry + 1]
    local at = string.match(deleted, '%d+$')
    call('HSET', meta, 'deleted', deleted)
    call('ZADD', notes, 0,
         string.rep('0', 20 - #epoch) .. epoch .. string.rep('0', 20 - #at) .. at .. text)
    call('ZREMRANGEBYRANK', notes, 0, decimal(-max_notes - 1))
end

local function apply(entry_count, entry_bytes)
    if entry_count > 0 then
        add_entries(entry_count)
        local before = tonumber(total_bytes or 0)
        call('HSET', meta, 'last', last, 'bytes', decimal(before + entry_bytes))
        call('XTRIM', stream, 'MAXLEN', max_events)
        if max_bytes > 0 then
            trim_by_size(max_bytes, before, before + entry_bytes)
        end
    end
    while taken < #ARGV do
        writes[take(1)]()
    end
end

local function due_members(key, limit)
    return limit == '0' and {} or
        call('ZRANGE', key, '-inf', decimal(now_ms), 'BYSCORE', 'LIMIT', 0, limit)
end

-- The transaction.

check_epoch()
local serial, predecessor, due_limit, read_through = take(4)
local absent_keys, absent_fields, patterns = take_number(), take_number(), take_number()
local entry_count, entry_bytes = take_number(), take_number()

-- A node sends a transaction before the one ahead of it is answered. If that one did not run, this
-- one must not either, or events would be reordered.
if predecessor ~= '0' and call('GET', node) ~= predecessor then
    return {'skipped', last}
end
check_absent_keys(absent_keys)
check_absent_fields(absent_fields)
check_deletions_are_read(read_through)
check_patterns(patterns)
if not holds then
    return {'conflict', last, facts}
end
apply(entry_count, entry_bytes)
-- This is also the write that WAIT counts from, when a transaction only repeats an answer.
if serial ~= '0' then
    call('SET', node, serial, 'PX', 60000)
end
return {'done', last, values, ids[1] or '', deleted ~= erased and deleted or '',
        due_members(deadline_keys[1], due_limit), due_members(deadline_keys[2], due_limit), stamp}
