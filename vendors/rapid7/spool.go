package rapid7

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
)

// spool keeps records of text fields in a temporary file.
type spool struct {
	file   *os.File
	writer *bufio.Writer
	size   int64
	buffer []byte
}

// span is where in a spool a record lies.
type span struct{ offset, size int64 }

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "tarry-rapid7-")
	if err != nil {
		return nil, fmt.Errorf("make room for the export: %w", err)
	}
	// Where an open file can be removed, not even a crash leaves findings behind.
	_ = os.Remove(file.Name())
	return &spool{file: file, writer: bufio.NewWriterSize(file, 64<<10)}, nil
}

func (s *spool) close() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}

func (s *spool) add(fields ...string) (span, error) {
	s.buffer = s.buffer[:0]
	for _, field := range fields {
		s.buffer = append(binary.BigEndian.AppendUint32(s.buffer, uint32(len(field))), field...)
	}
	at := span{s.size, int64(len(s.buffer))}
	s.size += at.size
	_, err := s.writer.Write(s.buffer)
	return at, err
}

// get fills in the fields of one record.
func (s *spool) get(at span, fields ...*string) error {
	if err := s.writer.Flush(); err != nil {
		return err
	}
	return s.read(bufio.NewReaderSize(io.NewSectionReader(s.file, at.offset, at.size), int(at.size)), fields)
}

// each fills in the fields of every record in turn, and calls visit.
func (s *spool) each(visit func() error, fields ...*string) error {
	if err := s.writer.Flush(); err != nil {
		return err
	}
	r := bufio.NewReaderSize(io.NewSectionReader(s.file, 0, s.size), 64<<10)
	for {
		if _, err := r.Peek(1); err == io.EOF {
			return nil
		}
		if err := s.read(r, fields); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
}

func (s *spool) read(r io.Reader, fields []*string) error {
	var head [4]byte
	for _, field := range fields {
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return err
		}
		size := int(binary.BigEndian.Uint32(head[:]))
		s.buffer = slices.Grow(s.buffer[:0], size)[:size]
		if _, err := io.ReadFull(r, s.buffer); err != nil {
			return err
		}
		*field = string(s.buffer)
	}
	return nil
}
