//go:build unix

package vendors

import (
	"errors"
	"io"
	"os"
	"syscall"
)

const canProbe = true

func readNow(raw syscall.RawConn, p []byte) (n int, err error) {
	if closed := raw.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), p) }); closed != nil {
		return 0, closed
	}
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return 0, os.ErrDeadlineExceeded
	case n <= 0:
		return 0, io.EOF
	}
	return n, nil
}
