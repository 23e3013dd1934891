package lab

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"time"
)

// The users that Herald's programs run as.
const (
	ControllerUser = "system:serviceaccount:" + Namespace + ":" + controllerAccount
	SpeakerUser    = "system:serviceaccount:" + Namespace + ":" + speakerAccount

	controllerAccount = "herald-controller"
	speakerAccount    = "herald-speaker"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
- {level: Metadata, userGroups: ["system:serviceaccounts"]}
`

// Request is a finished request that a service account made of the API server.
type Request struct {
	User, Verb string
	// Resource is such as "services" or "services/status".
	Resource, Namespace, Name string
	Code                      int
	At                        time.Time
}

// String gives the request in a line.
func (r Request) String() string {
	return fmt.Sprintf("%s %s %s/%s by %s: %d", r.Verb, r.Resource, r.Namespace, r.Name, r.User, r.Code)
}

// Requests is a part of the audit log.
type Requests []Request

// Where keeps the requests that keep accepts.
func (rs Requests) Where(keep func(Request) bool) Requests {
	return slices.DeleteFunc(slices.Clone(rs), func(r Request) bool { return !keep(r) })
}

// Writes keeps the attempts to store something, but for those on Leases.
func (rs Requests) Writes() Requests {
	return rs.Where(func(r Request) bool {
		return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb) &&
			!slices.Contains([]string{"leases", "tokenreviews", "subjectaccessreviews"}, r.Resource)
	})
}

// ByResource counts the requests for each resource.
func (rs Requests) ByResource() map[string]int {
	counts := map[string]int{}
	for _, r := range rs {
		counts[r.Resource]++
	}
	return counts
}

func (a *APIServer) auditPath() string { return a.etcd.host.lab.path("logs", "audit.json") }

// Requests returns what service accounts, and so Herald's programs, have asked since a time.
func (a *APIServer) Requests(since time.Time) (Requests, error) {
	return a.requestsFrom(a.auditStart, since)
}

// requestsFrom reads the log from the first line that starts at an offset or later.
func (a *APIServer) requestsFrom(offset int64, since time.Time) (Requests, error) {
	f, err := os.Open(a.auditPath())
	if err != nil {
		return nil, err
	}
	defer f.Close()
	lines := bufio.NewReader(io.NewSectionReader(f, max(0, offset-1), math.MaxInt64))
	if offset > 0 {
		_, _ = lines.ReadBytes('\n') // An error comes again below.
	}
	var requests Requests
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return requests, nil // A line without its end is still being written.
		} else if err != nil {
			return nil, err
		}
		var e struct {
			Verb                     string
			User                     struct{ Username string }
			ObjectRef                struct{ Resource, Subresource, Namespace, Name string }
			ResponseStatus           struct{ Code int }
			RequestReceivedTimestamp time.Time
		}
		if err := json.Unmarshal(line, &e); err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		if e.RequestReceivedTimestamp.Before(since) {
			continue
		}
		if e.ObjectRef.Subresource != "" {
			e.ObjectRef.Resource += "/" + e.ObjectRef.Subresource
		}
		requests = append(requests, Request{
			User: e.User.Username, Verb: e.Verb, Resource: e.ObjectRef.Resource, Namespace: e.ObjectRef.Namespace,
			Name: e.ObjectRef.Name, Code: e.ResponseStatus.Code, At: e.RequestReceivedTimestamp,
		})
	}
}

// Quiet fails if Herald writes anything but its Lease in the coming period.
func (a *APIServer) Quiet(period time.Duration) error {
	start := time.Now()
	info, err := os.Stat(a.auditPath())
	if err != nil {
		return err
	}
	if err := Sleep(a.lab.ctx, period); err != nil {
		return err
	}
	requests, err := a.requestsFrom(info.Size(), time.Time{})
	if writes := requests.Writes(); len(writes) > 0 {
		return fmt.Errorf("writes in %v: %v", time.Since(start).Round(time.Millisecond), writes.ByResource())
	}
	return err
}

// WaitQuiet waits until Quiet passes.
func (a *APIServer) WaitQuiet(period time.Duration) error {
	return a.lab.Eventually(func() error { return a.Quiet(period) })
}
