package main

import (
	"bytes"
	"io"
	"net"
	"time"
)

// delayProxy relays loopback connections to a server, and holds what clients
// send for the delay. Bytes sent back to back travel together, as on a long
// wire, so the delay is paid once for each round trip.
func delayProxy(network, address string, delay time.Duration) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, network, address, delay)
		}
	}()
	return listener, nil
}

func relay(client net.Conn, network, address string, delay time.Duration) {
	defer client.Close()
	server, err := net.Dial(network, address)
	if err != nil {
		return // the client reports the closed connection
	}
	type parcel struct {
		data []byte
		due  time.Time
	}
	wire := make(chan parcel, 1024)
	go func() {
		defer close(wire)
		for buffer := make([]byte, 64<<10); ; {
			n, err := client.Read(buffer)
			if err != nil {
				return
			}
			wire <- parcel{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	go func() {
		defer server.Close()
		for p := range wire {
			time.Sleep(time.Until(p.due))
			_, _ = server.Write(p.data) // a broken connection ends the copy below
		}
	}()
	_, _ = io.Copy(client, server)
}
