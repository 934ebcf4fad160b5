// Package simulator is a scanner that scans nothing, for the demo and for tests.
// It speaks the API that the manual's example config describes, and a word in
// a target's name says how its scan goes:
//
//	flaky     every other poll is answered with 503
//	broken    the scan fails halfway
//	hang      the scan stops at 40% and stays there
//	slow      the scan takes ten times as long
//	refused   the create is answered with 400
//	lost      the scan is made, but the reply is a 500
//	noreport  the report never gets done
//	clean     nothing is found
//	escape    the findings' text holds escape codes and formulas
//	worse     what is found is critical, and the host is the rest of the name
//	many      a thousand findings more
package simulator

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Scanner is the simulated scanner. Set its fields before [Scanner.Handler] is called.
type Scanner struct {
	// Token is the bearer token that every request must carry.
	Token string
	// ScanTime and ReportTime are how long a task usually takes.
	ScanTime, ReportTime time.Duration

	mu       sync.Mutex
	tasks    []*task // a task's id is its index plus one
	byName   map[string]*task
	released bool
}

type task struct {
	id      int
	target  string
	report  bool
	start   time.Time
	takes   time.Duration
	polls   int
	stopped bool
}

func (t *task) is(word string) bool { return strings.Contains(t.target, word) }

// Release lets the tasks that hang, now or later, run to their end.
func (s *Scanner) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.released = true
}

// Scans counts the scans that were ever created, and those that were stopped.
func (s *Scanner) Scans() (created, stopped int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tasks {
		if !t.report {
			created++
			if t.stopped {
				stopped++
			}
		}
	}
	return created, stopped
}

// Handler returns the scanner's API.
func (s *Scanner) Handler() http.Handler {
	s.byName = map[string]*task{}
	mux := http.NewServeMux()
	for _, kind := range []string{"scans", "reports"} {
		mux.HandleFunc("POST /"+kind, s.create)
		mux.HandleFunc("GET /"+kind, func(w http.ResponseWriter, r *http.Request) { s.find(w, r, kind) })
		mux.HandleFunc("GET /"+kind+"/{id}", s.about(s.poll))
		mux.HandleFunc("DELETE /"+kind+"/{id}", s.about(func(_ http.ResponseWriter, t *task) { t.stopped = true }))
	}
	mux.HandleFunc("GET /scans/{id}/result", s.about(func(w http.ResponseWriter, t *task) {
		reply(w, map[string][]finding{"findings": findings(t)})
	}))
	mux.HandleFunc("GET /reports/{id}/download", s.about(writeReport))
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { reply(w, map[string]string{"status": "ready"}) })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+s.Token {
			http.Error(w, "unknown token", http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func (s *Scanner) create(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Target, Name string
		ScanID       json.Number `json:"scan_id"`
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t := &task{id: len(s.tasks) + 1, target: request.Target, start: time.Now()}
	t.takes = s.ScanTime * time.Duration(6+len(t.target)%8) / 10
	if scan := s.task(request.ScanID.String()); scan != nil {
		t.target, t.report, t.takes = scan.target, true, s.ReportTime
	} else if t.is("slow") {
		t.takes *= 10
	}
	if t.target == "" || t.is("refused") {
		http.Error(w, "this target cannot be scanned", http.StatusBadRequest)
		return
	}
	s.tasks, s.byName[request.Name] = append(s.tasks, t), t
	if t.is("lost") && !t.report {
		http.Error(w, "internal error", http.StatusInternalServerError)
		return
	}
	reply(w, map[string]int{"id": t.id})
}

func (s *Scanner) find(w http.ResponseWriter, r *http.Request, kind string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := []map[string]int{}
	if t := s.byName[r.FormValue("name")]; t != nil {
		found = append(found, map[string]int{"id": t.id})
	}
	reply(w, map[string][]map[string]int{kind: found})
}

func (s *Scanner) poll(w http.ResponseWriter, t *task) {
	if t.polls++; t.is("flaky") && t.polls%2 == 1 {
		http.Error(w, "try again later", http.StatusServiceUnavailable)
		return
	}
	status, progress := "running", min(100, int(100*(time.Since(t.start)+1)/(t.takes+1)))
	hangs := t.is("hang") && !t.report || t.is("noreport") && t.report
	switch {
	case t.stopped:
		status = "failed"
	case hangs && !s.released:
		progress = min(progress, 40)
	case t.is("broken") && progress >= 50:
		status, progress = "failed", 50
	case progress == 100:
		status = "done"
	}
	reply(w, struct {
		Status   string `json:"status"`
		Progress int    `json:"progress"`
	}{status, progress})
}

// about serves a request about the task in its path.
func (s *Scanner) about(serve func(http.ResponseWriter, *task)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if t := s.task(r.PathValue("id")); t != nil {
			serve(w, t)
		} else {
			http.NotFound(w, r)
		}
	}
}

func (s *Scanner) task(id string) *task {
	if n, err := strconv.Atoi(id); err == nil && n >= 1 && n <= len(s.tasks) {
		return s.tasks[n-1]
	}
	return nil
}

func reply[T any](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}
