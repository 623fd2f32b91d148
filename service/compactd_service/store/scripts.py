"""The atomic steps on a session's hash. A script with a `#!lua` line is refused whole when Redis is full.

The hash holds `count` log entries as `log:N`, each beginning with a random token; the last one's `token`,
which is what writers compare and set; the first one's, as `born`; and bodies under their 16-byte keys.
"""

OLDEST_REDIS = 7
TOKEN_BYTES = 8

# After a power cut Redis may replay only the first commands of a script. So the bodies go first, and one
# command with no increment in it then makes the entry count.
_PUSH = """
local function push(key, entry, bodies_from, ...)
  for i = bodies_from, #ARGV, 2000 do
    redis.call('HSET', key, unpack(ARGV, i, math.min(i + 1999, #ARGV)))
  end
  local count = (redis.call('HGET', key, 'count') or 0) + 1
  redis.call('HSET', key, 'count', count, 'log:' .. count, entry, 'token', string.sub(entry, 1, 8), ...)
end
"""

COMMITTED, CONFLICT, TOO_LATE = 1, 0, -1

# KEYS: session, index by use, index by name, and for a reply: its list and the stream.
# ARGV: expected token, log entry, name, format version, deadline, stream entry, reply, then fields to set.
COMMIT = f"""#!lua
{_PUSH}
local time = redis.call('TIME')
if KEYS[4] and time[1] * 1000 + time[2] / 1000 > tonumber(ARGV[5]) then return {TOO_LATE} end
if (redis.call('HGET', KEYS[1], 'token') or '') ~= ARGV[1] then return {CONFLICT} end
redis.call('ZADD', KEYS[2], time[1], ARGV[3])
if ARGV[1] == '' then
  redis.call('ZADD', KEYS[3], 0, ARGV[3])
  push(KEYS[1], ARGV[2], 8, 'born', string.sub(ARGV[2], 1, 8), 'format', ARGV[4])
else
  push(KEYS[1], ARGV[2], 8)
end
if KEYS[4] then
  redis.call('RPUSH', KEYS[4], ARGV[7])
  redis.call('EXPIRE', KEYS[4], 10)
  redis.call('XDEL', KEYS[5], ARGV[6])
end
return {COMMITTED}
"""

# KEYS: session. ARGV: its `born`, log entry, channel, name, then bodies. It is no use of the session.
STAGE = f"""#!lua
{_PUSH}
if redis.call('HGET', KEYS[1], 'born') ~= ARGV[1] then return 0 end
push(KEYS[1], ARGV[2], 5)
redis.pcall('PUBLISH', ARGV[3], ARGV[4])
return 1
"""

# KEYS: session. ARGV: how many entries the reader has, and the token of its last.
# Returns the format, the number of entries that still stand, and the entries after those.
CATCH_UP = """#!lua flags=no-writes
local head = redis.call('HMGET', KEYS[1], 'count', 'format', 'log:' .. ARGV[1])
local known = (head[3] and string.sub(head[3], 1, 8) == ARGV[2]) and tonumber(ARGV[1]) or 0
local reply = {tonumber(head[2]) or 0, known}
for n = known + 1, tonumber(head[1]) or 0 do
  reply[#reply + 1] = redis.call('HGET', KEYS[1], 'log:' .. n)
end
return reply
"""

# KEYS: session, index by use, index by name, deletions.
# ARGV: name, its hash, how long deletions are remembered, and optionally a time that it must be idle since.
DELETE = """#!lua flags=allow-oom
if ARGV[4] and tonumber(redis.call('ZSCORE', KEYS[2], ARGV[1]) or 0) >= tonumber(ARGV[4]) then return 0 end
local time = redis.call('TIME')
redis.call('ZREMRANGEBYSCORE', KEYS[4], '-inf', time[1] - ARGV[3])
redis.call('ZADD', KEYS[4], string.format('%d.%06d', time[1], time[2]), ARGV[2])
redis.call('EXPIRE', KEYS[4], ARGV[3])
redis.call('ZREM', KEYS[2], ARGV[1])
redis.call('ZREM', KEYS[3], ARGV[1])
return redis.call('UNLINK', KEYS[1])
"""
