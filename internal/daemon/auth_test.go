package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
)

// apiServer knows the tokens "prometheus", which may read metrics, and "tenant", which may not.
type apiServer struct {
	asked         int
	down, revoked bool
}

func (a *apiServer) Review(_ context.Context, token, path string) (string, bool, error) {
	a.asked++
	switch {
	case a.down:
		return "", false, errors.New("connection refused")
	case token == "prometheus" || token == "tenant":
		return token, token == "prometheus" && path == "/metrics" && !a.revoked, nil
	default:
		return "", false, nil
	}
}

func scraper(t *testing.T, api *apiServer) func(authorization string) int {
	a := newAuthorizer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), api, zap.NewNop())
	return func(authorization string) int {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil)
		r.Header.Set("Authorization", authorization)
		w := httptest.NewRecorder()
		a.ServeHTTP(w, r)
		return w.Code
	}
}

func TestAuthorizerAnswers(t *testing.T) {
	for _, c := range []struct {
		authorization string
		status, asked int
	}{
		{"", 401, 0},
		{"Bearer ", 401, 0},
		{"Basic prometheus", 401, 0},
		{"Bearer nobody", 401, 1},
		{"Bearer tenant", 403, 1},
		{"Bearer prometheus", 200, 1},
		{"bearer  prometheus ", 200, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			api := &apiServer{}
			scrape := scraper(t, api)
			if first, second := scrape(c.authorization), scrape(c.authorization); first != c.status || second != c.status || api.asked != c.asked {
				t.Errorf("%q: got %d then %d after %d reviews, want %d after %d", c.authorization, first, second, api.asked, c.status, c.asked)
			}
		})
	}
}

func TestAuthorizerOverTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &apiServer{}
		scrape := scraper(t, api)
		for _, step := range []struct {
			name          string
			after         time.Duration
			down, revoked bool
			want          int
		}{
			{"first scrape", 0, false, false, 200},
			{"API server away", allowedFor, true, false, 200},
			{"away for too long", outageGrace, true, false, 503},
			{"back", 0, false, false, 200},
			{"revoked", allowedFor, false, true, 403},
			{"an outage does not undo a revocation", refusedFor, true, true, 503},
			{"granted again", 0, false, false, 200},
		} {
			time.Sleep(step.after)
			api.down, api.revoked = step.down, step.revoked
			if got := scrape("Bearer prometheus"); got != step.want {
				t.Fatalf("%s: got %d, want %d", step.name, got, step.want)
			}
		}
	})
}

func TestUnknownTokensHarmNeitherAPIServerNorScraper(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &apiServer{}
		scrape := scraper(t, api)
		scrape("Bearer prometheus")
		time.Sleep(allowedFor)
		for i := range 1000 {
			scrape(fmt.Sprint("Bearer unknown-", i))
		}
		if api.asked > 25 {
			t.Errorf("the API server was asked %d times", api.asked)
		}
		if got := scrape("Bearer prometheus"); got != 200 {
			t.Errorf("the scraper got %d", got)
		}
	})
}
