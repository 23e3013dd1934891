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

// tokenReviewer asks the API server about a bearer token.
type tokenReviewer interface {
	// Review returns whose token it is, or "" if nobody's, and whether that user may GET the path.
	Review(ctx context.Context, token, path string) (user string, allowed bool, err error)
}

type tokenDigest [sha256.Size]byte

type review struct {
	user    string
	allowed bool
	at      time.Time
}

// authorizer lets a request through if the API server says that its token may read metrics.
type authorizer struct {
	next     http.Handler
	reviewer tokenReviewer
	log      *zap.Logger
	// Apart, so that a flood of made-up tokens cannot push a scraper out.
	allowed, refused *lru.Cache
	// unknownTokens bounds the load that anyone who can reach the port puts on the API server.
	unknownTokens *rate.Limiter
}

var errTooManyTokens = errors.New("too many unknown tokens")

func newAuthorizer(next http.Handler, reviewer tokenReviewer, log *zap.Logger) *authorizer {
	return &authorizer{
		next: next, reviewer: reviewer, log: log,
		allowed: lru.New(cachedTokens), refused: lru.New(cachedTokens),
		unknownTokens: rate.NewLimiter(2, 20),
	}
}

func (a *authorizer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var (
		result review
		err    error
	)
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); token != "" && strings.EqualFold(scheme, "Bearer") {
		result, err = a.review(r.Context(), token)
	}
	switch {
	case errors.Is(err, errTooManyTokens):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "Too many unknown tokens; try again shortly.", http.StatusTooManyRequests)
	case err != nil:
		a.log.Warn("cannot check a scraper's token", zap.Error(err))
		http.Error(w, "The API server could not check the token; the log has the cause.", http.StatusServiceUnavailable)
	case result.allowed:
		a.next.ServeHTTP(w, r)
	case result.user == "":
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "Send a valid Kubernetes token in the header 'Authorization: Bearer'.", http.StatusUnauthorized)
	default:
		http.Error(w, fmt.Sprintf("User %q needs a ClusterRole that allows get on the nonResourceURL %s.", result.user, metricsPath), http.StatusForbidden)
	}
}

func (a *authorizer) review(ctx context.Context, token string) (review, error) {
	digest := tokenDigest(sha256.Sum256([]byte(token)))
	if last, ok := cached(a.refused, digest, refusedFor); ok {
		return last, nil
	}
	last, known := cached(a.allowed, digest, outageGrace)
	if known && time.Since(last.at) < allowedFor {
		return last, nil
	}
	if !known && !a.unknownTokens.Allow() {
		return review{}, errTooManyTokens
	}

	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	user, allowed, err := a.reviewer.Review(ctx, token, metricsPath)
	if err != nil {
		if known {
			return last, nil
		}
		return review{}, err
	}
	result := review{user, allowed, time.Now()}
	if allowed {
		a.allowed.Add(digest, result)
	} else {
		a.allowed.Remove(digest)
		a.refused.Add(digest, result)
	}
	return result, nil
}

func cached(cache *lru.Cache, digest tokenDigest, maxAge time.Duration) (review, bool) {
	value, _ := cache.Get(digest)
	last, ok := value.(review)
	return last, ok && time.Since(last.at) < maxAge
}
