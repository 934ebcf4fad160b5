package vendors

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"sync/atomic"
	"time"
)

// epoch lets a monotonic time fit in a number.
var epoch = time.Now()

// punctualConn writes nothing after its request's deadline. A process that was
// frozen past that would otherwise race its own overdue timers on waking, and
// could send a create that another worker has since taken as never sent.
type punctualConn struct {
	net.Conn
	deadline atomic.Int64 // since epoch, or zero for none
}

func dialPunctual(timeout time.Duration) func(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: timeout}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &punctualConn{Conn: conn}, nil
	}
}

func (c *punctualConn) Write(p []byte) (int, error) {
	if deadline := c.deadline.Load(); deadline != 0 && int64(time.Since(epoch)) >= deadline {
		return 0, os.ErrDeadlineExceeded
	}
	return c.Conn.Write(p)
}

// sendBy gives a connection the deadline of the request that has just got it.
func sendBy(conn net.Conn, deadline time.Time) {
	var by time.Duration
	if !deadline.IsZero() {
		by = deadline.Sub(epoch)
	}
	for {
		switch c := conn.(type) {
		case *tls.Conn: // twice over, behind an https proxy
			conn = c.NetConn()
		case *punctualConn:
			c.deadline.Store(int64(by))
			return
		default:
			return
		}
	}
}
