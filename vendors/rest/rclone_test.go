package rest_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/store/pgtest"
	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/vendors/vendortest"
	"github.com/tarry-go/tarry/workflow"
)

const rclonePassword = "rclone-test-password"

// startRclone returns the URL of an rclone that copies 100 KiB a second.
func startRclone(t *testing.T) string {
	rclone := exec.CommandContext(t.Context(), pgtest.Program(t, "rclone"), "rcd", "--config", "", "--cache-dir", t.TempDir(),
		"--rc-addr", "127.0.0.1:0", "--rc-user", "tarry", "--rc-pass", rclonePassword, "--rc-job-expire-duration", "1h",
		"--disable", "copy", "--bwlimit", "100k")
	log, err := rclone.StderrPipe()
	ok(t, err)
	ok(t, rclone.Start())
	t.Cleanup(func() { rclone.Wait() })
	address := regexp.MustCompile(`http://127\.0\.0\.1:\d+`)
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if url := address.FindString(lines.Text()); url != "" {
			go io.Copy(io.Discard, log)
			return url
		}
	}
	t.Fatal("rclone ended without serving")
	return ""
}

func TestRclone(t *testing.T) {
	t.Parallel()
	url, destination := startRclone(t), t.TempDir()
	config := example(t, "rclone", url, map[string]string{"RCLONE_PASSWORD": rclonePassword, "RCLONE_DESTINATION": destination})
	s := scanner(t, config)
	rig := vendortest.NewRig(t, s)
	folder := func(name string, size int) vendors.Scan {
		dir := t.TempDir()
		ok(t, os.WriteFile(filepath.Join(dir, name), make([]byte, size), 0o600))
		return vendors.Scan{Target: dir}
	}

	ok(t, s.Check(t.Context()))
	ends(t, rig.Scan(folder("small", 1000)), workflow.Succeeded)
	copied, err := os.ReadFile(filepath.Join(destination, "small"))
	ok(t, err)
	same(t, "bytes copied", len(copied), 1000)

	failed := ends(t, rig.Scan(vendors.Scan{Target: filepath.Join(destination, "absent")}), workflow.Failed)
	holds(t, "the error", failed.Error, "directory not found")

	// This copy would take five minutes.
	config.Scan.Timeout = time.Second
	rig.Crash(scanner(t, config))
	id := rig.Start(folder("large", 30<<20))
	task := rig.Until(id, func(run workflow.Run) bool { return run.TaskID != "" }).TaskID
	holds(t, "the error", ends(t, rig.Wait(id), workflow.Failed).Error, "timed out")
	var job struct {
		Finished bool
		Error    string
	}
	number, err := strconv.Atoi(task)
	ok(t, err)
	ok(t, s.Chain().Client.JSON(t.Context(), vendors.Post("/job/status").WithJSON(object{"jobid": number}), &job))
	same(t, "finished", job.Finished, true)
	holds(t, "rclone's reason", job.Error, "context canceled")

	_, err = s.Chain().Scan[0].Task.Poll(t.Context(), host, "999999")
	ok(t, err)
	time.Sleep(config.Settle)
	status, err := s.Chain().Scan[0].Task.Poll(t.Context(), host, "999999")
	ok(t, err)
	same(t, "an unknown job", status.State, poller.StateGone)

	config.Password = "not-the-password"
	same(t, "a check with a wrong password", vendors.StatusCode(scanner(t, config).Check(t.Context())), 401)
}
