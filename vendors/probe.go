package vendors

import (
	"net"
	"syscall"
)

// probedConn can be asked what has arrived, from above TLS too, with no wait.
type probedConn struct {
	net.Conn
	raw syscall.RawConn
	// probing makes a read that would wait fail as if it had timed out, which leaves TLS intact.
	probing bool
}

func (c *probedConn) Read(p []byte) (int, error) {
	if c.probing {
		return readNow(c.raw, p)
	}
	return c.Conn.Read(p)
}
