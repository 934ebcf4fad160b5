# Runs Postgres until no process holds the write end of a named pipe.
#
# $1 is a folder to remove afterwards, or empty; the rest is the command.
# Descriptor 4 is the server's lock, 5 the pipe's read end, and 6 the file in
# which each line read from the pipe is acknowledged.
discard=$1
shift
(
	"$@" 5<&- 6>&- &
	server=$!
	(
		while read -r token; do
			[ -z "$token" ] || echo "$token" >&6
		done
		exec <&-
		# INT asks for a fast shutdown, but is ignored until Postgres has set
		# up its handlers. Before that, TERM ends it.
		kill -TERM "$server" && kill -INT "$server"
	) <&5 4>&- 5<&- &
	watcher=$!
	exec 5<&-
	wait "$server"
	kill "$watcher" 2>/dev/null
	wait
	[ -z "$discard" ] || rm -rf "$discard"
) &
