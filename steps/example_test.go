package steps_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/workflow"
	"github.com/tarry-go/tarry/workflow/web"
)

// exporter stands for a vendor's API. An export is done on the third poll.
type exporter struct{ polls atomic.Int32 }

func (*exporter) Start(context.Context, string, string) (string, error) { return "export-7", nil }
func (*exporter) Named(context.Context, string) (string, bool, error)   { return "", false, nil }
func (*exporter) Stop(context.Context, string) error                    { return nil }
func (*exporter) Link(_ context.Context, id string) (string, error)     { return "/files/" + id, nil }
func (e *exporter) Percent(context.Context, string) (float64, error) {
	return min(100, 40*float64(e.polls.Add(1))), nil
}

func ExampleRemote() {
	api := new(exporter)
	type Job struct{ Table, Link string }

	export := steps.Remote("export", steps.Task[Job]{
		Create: func(ctx context.Context, j *Job, key string) (string, error) {
			return api.Start(ctx, j.Table, key) // the key goes in the task's name
		},
		Find: func(ctx context.Context, _ Job, key string) (string, bool, error) {
			return api.Named(ctx, key)
		},
		Poll: func(ctx context.Context, _ Job, id string) (poller.Status, error) {
			percent, err := api.Percent(ctx, id)
			return poller.DoneIf(percent == 100).WithProgress(percent), err
		},
		Collect: func(ctx context.Context, j *Job, id string) (err error) {
			j.Link, err = api.Link(ctx, id)
			return err
		},
		Cancel:  func(ctx context.Context, _ Job, id string) error { return api.Stop(ctx, id) },
		Every:   poller.Backoff(10*time.Millisecond, time.Minute),
		Timeout: 4 * time.Hour,
		Account: &workflow.Account{Name: "acme", MaxTasks: 10, MaxRate: workflow.Rate{N: 50, Per: time.Second}},
	})

	fmt.Println(finish(workflow.New("export", export), Job{Table: "orders"}))
	// Output: {orders /files/export-7} <nil>
}

func ExampleDo() {
	count := workflow.New("count", steps.Do("save", func(ctx context.Context, n *int) error {
		*n++
		return workflow.OnCommit(ctx, func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, `CREATE TABLE counts AS SELECT 42 AS n`) // commits with the step, or not at all
			return err
		})
	}))

	fmt.Println(finish(count, 41))
	// Output: 42 <nil>
}

type Part struct{ Name, Output string }

var transcode = workflow.New("transcode", steps.Do("transcode", func(_ context.Context, p *Part) error {
	if p.Name == "corrupt" {
		return workflow.Permanent(errors.New("not a video"))
	}
	p.Output = p.Name + ".mp4"
	return nil
}))

func ExampleFanOut() {
	type Film struct{ Parts, Outputs []string }

	film := workflow.New("film", steps.FanOut("parts", transcode, steps.Each[Film, Part]{
		Limit:     2,
		OnFailure: workflow.Tolerate,
		Inputs: func(_ context.Context, f Film) (parts []Part, _ error) {
			for _, name := range f.Parts {
				parts = append(parts, Part{Name: name})
			}
			return parts, nil
		},
		Results: func(_ context.Context, f *Film, results iter.Seq2[workflow.Result[Part], error]) error {
			f.Outputs = nil // a retry from this step keeps the state
			for result, err := range results {
				if err != nil {
					return err
				}
				if result.Err == nil {
					f.Outputs = append(f.Outputs, result.State.Output)
				}
			}
			return nil
		},
	}))

	done, err := finish(film, Film{Parts: []string{"intro", "corrupt", "talk"}})
	fmt.Println(done.Outputs, err)
	// Output: [intro.mp4 talk.mp4] <nil>
}

func ExampleChild() {
	type Trailer struct{ Link string }

	trailer := workflow.New("trailer", steps.Child("encode", transcode,
		func(Trailer) Part { return Part{Name: "trailer"} },
		func(t *Trailer, done Part) { t.Link = "/files/" + done.Output },
	))

	fmt.Println(finish(trailer, Trailer{}))
	// Output: {/files/trailer.mp4} <nil>
}

func ExampleBranch() {
	type Draft struct{ Rounds int }

	review := workflow.New("review",
		steps.Do("revise", func(_ context.Context, d *Draft) error { d.Rounds++; return nil }).Revisits(5),
		steps.Branch("judge", func(d Draft) workflow.Move {
			if d.Rounds < 3 {
				return workflow.Goto("revise")
			}
			return workflow.Next()
		}),
	)

	fmt.Println(finish(review, Draft{}))
	// Output: {3} <nil>
}

func say(word string) func(context.Context, *string) error {
	return func(_ context.Context, s *string) error {
		*s = strings.TrimSpace(*s + " " + word)
		return nil
	}
}

func ExampleSleep() {
	greet := workflow.New("greet", steps.Do("a", say("hello")), steps.Sleep[string]("pause", 50*time.Millisecond), steps.Do("b", say("again")))

	fmt.Println(finish(greet, ""))
	// Output: hello again <nil>
}

func ExampleFinally() {
	rent := workflow.New("rent",
		steps.Do("take", say("taken")),
		steps.Sleep[string]("use", time.Hour),
		steps.Finally("give-back", func(ctx context.Context, s *string) error {
			*s += ", given back after it " + string(workflow.Current(ctx).Outcome)
			return nil
		}),
	).Within(2 * time.Second)

	state, err := finish(rent, "")
	fmt.Println(state)
	fmt.Println(err)
	// Output:
	// taken, given back after it failed
	// run 1 failed at step "use": the run's deadline passed
}

func ExampleGroup() {
	broken := func(context.Context, *string) error { return workflow.Permanent(errors.New("no template")) }

	publish := workflow.New("publish",
		steps.Group("poster", steps.Do("draw", broken), steps.Do("print", say("printed"))).Within(time.Hour).OrSkip(),
		steps.Do("announce", say("announced")).Was("tweet"),
	)

	fmt.Println(finish(publish, ""))
	// Output: announced <nil>
}

// A vendor's webhook makes a run poll now, rather than in an hour.
func ExampleRemote_webhook() {
	var finished atomic.Bool
	polled := make(chan struct{}, 2)
	slow := workflow.New("slow", steps.Remote("render", steps.Task[int]{
		Create: func(context.Context, *int, string) (string, error) { return "render-1", nil },
		Poll: func(context.Context, int, string) (poller.Status, error) {
			defer func() { polled <- struct{}{} }()
			return poller.DoneIf(finished.Load()), nil
		},
		Every: poller.FixedDelay(time.Hour),
	}))
	ctx, client, stop := serve(slow)
	defer stop()

	waker, err := web.NewWaker(client, "a secret of sixteen characters or more")
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(waker)
	defer server.Close()
	run, _ := slow.Start(ctx, client, 0)
	callback := server.URL + "/wake/" + waker.Token(run.ID) // give this to the vendor

	<-polled
	finished.Store(true)
	if reply, err := http.Post(callback, "", nil); err == nil {
		reply.Body.Close()
	}
	_, err = run.Wait(ctx)
	fmt.Println(err)
	// Output: <nil>
}
