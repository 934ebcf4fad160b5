package vendors

import (
	"bufio"
	"context"
	"errors"
	"io"
	"mime"
	"net/http"

	"github.com/tarry-go/tarry/workflow"
)

// ReportFile is the name under which a run keeps its report.
const ReportFile = "report"

// sniffSize is how much [http.DetectContentType] looks at.
const sniffSize = 512

// SaveReport stores r as the run's report, with secrets masked. An empty
// report is an error. If the content type is empty or says nothing, it is
// taken from the first bytes.
//
// Give it a [*Download] unwrapped: it then also catches a report that is cut
// short by a server which sends neither a length nor chunks, at times by
// returning an error so that the step fetches it once more.
func (c *Client) SaveReport(ctx context.Context, contentType string, r io.Reader) error {
	report := bufio.NewReaderSize(c.secrets.reader(c.checked(ctx, r)), sniffSize)
	head, err := report.Peek(sniffSize)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case len(head) == 0:
		return errors.New("the vendor sent an empty report")
	}
	kind, _, _ := mime.ParseMediaType(contentType)
	if kind == "" || kind == "application/octet-stream" || len(kind) > nameSize {
		kind, _, _ = mime.ParseMediaType(http.DetectContentType(head))
	}
	return workflow.SaveFile(ctx, ReportFile, c.secrets.text(kind), report)
}

// DownloadReport stores the reply to a request as the run's report. A 404 or
// 410 is marked with [workflow.Gone], so that the report is made again.
func (c *Client) DownloadReport(ctx context.Context, request Request) error {
	download, err := c.Open(ctx, request)
	if err != nil {
		return GoneIfNotFound(err)
	}
	defer download.Close()
	return c.SaveReport(ctx, download.Header.Get("Content-Type"), download)
}

// OpenReport returns the report of a scan.
func OpenReport(ctx context.Context, client *workflow.Client, runID int64) (*workflow.File, error) {
	return client.OpenFile(ctx, runID, ReportFile)
}

var reportExtensions = map[string]string{
	"application/pdf": ".pdf", "application/json": ".json", "application/sarif+json": ".sarif",
	"application/xml": ".xml", "text/xml": ".xml", "text/html": ".html", "text/csv": ".csv",
	"text/plain": ".txt", "text/markdown": ".md", "application/rtf": ".rtf", "text/rtf": ".rtf",
	"application/zip": ".zip", "application/gzip": ".gz", "application/x-gzip": ".gz",
	"application/vnd.openxmlformats-officedocument.wordprocessingml.document": ".docx",
	"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet":       ".xlsx",
}

// ReportExtension returns the ending, with its dot, for a file that holds a
// report of the given content type. A vendor cannot make it an executable's.
func ReportExtension(contentType string) string {
	kind, _, _ := mime.ParseMediaType(contentType)
	if extension, ok := reportExtensions[kind]; ok {
		return extension
	}
	return ".bin"
}
