package vendors

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"runtime"
	"time"
)

const earlyReplyWait = 200 * time.Millisecond

var errHeaderSize = errors.New("the reply's headers are over the limit of 1 MiB")

// wire is one connection to a vendor, for one request at a time.
type wire struct {
	net.Conn
	socket probedConn
	head   io.LimitedReader // bounds a reply's headers
	in     *bufio.Reader
	out    *bufio.Writer
	used   bool
}

// dialWire speaks plain HTTP if config is nil.
func dialWire(ctx context.Context, address string, config *tls.Config, timeout time.Duration) (*wire, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	w := &wire{socket: probedConn{Conn: conn}}
	w.Conn = &punctualConn{Conn: &w.socket}
	if w.socket.raw, err = conn.(*net.TCPConn).SyscallConn(); err == nil && config != nil {
		secure := tls.Client(w.Conn, config)
		w.Conn, err = secure, secure.HandshakeContext(ctx)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	w.head = io.LimitedReader{R: w.Conn, N: math.MaxInt64}
	w.in, w.out = bufio.NewReader(&w.head), bufio.NewWriter(w.Conn)
	return w, nil
}

// quiet reports whether the server has neither hung up nor sent what nobody
// asked for, which would pass for the next reply.
func (w *wire) quiet() bool {
	w.socket.probing = true
	_, err := w.in.Peek(1)
	w.socket.probing = false
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// exchange also reports whether the server gave the connection up instead of answering.
func (w *wire) exchange(request *http.Request) (response *http.Response, dropped bool, err error) {
	w.used, w.head.N = true, maxHeaderSize
	if err = request.Write(w.out); err == nil {
		err = w.out.Flush()
	}
	unsent := err
	if unsent != nil { // a server may refuse a large body, and hang up, before it has read it
		_ = w.SetReadDeadline(time.Now().Add(earlyReplyWait))
	}
	runtime.Gosched() // in a busy process the reply is then there already, which saves a system call and a wait
	if _, err = w.in.Peek(1); err != nil {
		return nil, true, cmp.Or(unsent, err)
	}
	for response == nil || response.StatusCode/100 == 1 {
		if response, err = http.ReadResponse(w.in, request); err != nil && w.head.N == 0 {
			return nil, false, errHeaderSize
		} else if err != nil {
			return nil, false, err
		}
	}
	w.head.N, response.Close = math.MaxInt64, response.Close || unsent != nil
	return response, response.Close && response.StatusCode == http.StatusRequestTimeout, nil
}
