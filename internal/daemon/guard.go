package daemon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"k8s.io/utils/lru"
)

const metricsPath = "/metrics"

const (
	allowedFor = 5 * time.Minute
	refusedFor = 10 * time.Second
	// outageGrace keeps a scraper that was let in going while the API server is
	// away, which is when its metrics are wanted most.
	outageGrace   = time.Hour
	reviewTimeout = 5 * time.Second
	cachedTokens  = 128
)

// Reviewer asks the API server about a bearer token.
type Reviewer interface {
	// Review returns whose token it is, or "" if nobody's, and whether that user may GET the path.
	Review(ctx context.Context, token, path string) (user string, allowed bool, err error)
}

type tokenDigest [sha256.Size]byte

type review struct {
	user    string
	allowed bool
	at      time.Time
}

// guard lets a request through if the API server says that its token may read metrics.
type guard struct {
	next     http.Handler
	reviewer Reviewer
	log      *zap.Logger
	// Apart, so that a flood of made-up tokens cannot push a scraper out.
	allowed, refused *lru.Cache
	// strangers bounds the load that anyone who can reach the port puts on the API server.
	strangers *rate.Limiter
}

var errTooManyTokens = errors.New("too many unknown tokens")

func newGuard(next http.Handler, reviewer Reviewer, log *zap.Logger) *guard {
	return &guard{
		next: next, reviewer: reviewer, log: log,
		allowed: lru.New(cachedTokens), refused: lru.New(cachedTokens),
		strangers: rate.NewLimiter(2, 20),
	}
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var (
		verdict review
		err     error
	)
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); token != "" && strings.EqualFold(scheme, "Bearer") {
		verdict, err = g.review(r.Context(), token)
	}
	switch {
	case errors.Is(err, errTooManyTokens):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Too many unknown tokens; try again shortly.", http.StatusTooManyRequests)
	case err != nil:
		g.log.Warn("cannot check a scraper's token", zap.Error(err))
		http.Error(w, "The API server could not check the token; the log has the cause.", http.StatusServiceUnavailable)
	case verdict.allowed:
		g.next.ServeHTTP(w, r)
	case verdict.user == "":
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "Send a valid Kubernetes token in the header 'Authorization: Bearer'.", http.StatusUnauthorized)
	default:
		http.Error(w, fmt.Sprintf("User %q needs a ClusterRole that allows get on the nonResourceURL %s.", verdict.user, metricsPath), http.StatusForbidden)
	}
}

func (g *guard) review(ctx context.Context, token string) (review, error) {
	digest := tokenDigest(sha256.Sum256([]byte(token)))
	if last, ok := recall(g.refused, digest, refusedFor); ok {
		return last, nil
	}
	last, known := recall(g.allowed, digest, outageGrace)
	if known && time.Since(last.at) < allowedFor {
		return last, nil
	}
	if !known && !g.strangers.Allow() {
		return review{}, errTooManyTokens
	}

	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	user, allowed, err := g.reviewer.Review(ctx, token, metricsPath)
	if err != nil {
		if known {
			return last, nil
		}
		return review{}, err
	}
	verdict := review{user, allowed, time.Now()}
	if allowed {
		g.allowed.Add(digest, verdict)
	} else {
		g.allowed.Remove(digest)
		g.refused.Add(digest, verdict)
	}
	return verdict, nil
}

func recall(cache *lru.Cache, digest tokenDigest, maxAge time.Duration) (review, bool) {
	value, _ := cache.Get(digest)
	last, ok := value.(review)
	return last, ok && time.Since(last.at) < maxAge
}
