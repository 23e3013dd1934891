// Package client is a small client of the Kubernetes API. It knows only the resources that Herald uses.
package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/version"
)

// requestTimeout bounds every request but a watch, so that a stalled API server
// holds no worker for good.
const requestTimeout = 30 * time.Second

// ErrWriteInFlight is returned by a Task if one of its writes may still be on
// its way. The Lease is then left to expire instead of being handed over.
var ErrWriteInFlight = errors.New("a write may still be under way")

// IsStale reports whether a write failed because its object has changed or gone.
func IsStale(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

// Options say how to reach the API server.
type Options struct {
	// Kubeconfig is a file's path. If empty, $KUBECONFIG, ~/.kube/config and the
	// pod's service account are tried in that order.
	Kubeconfig string
	// Program, such as "herald-controller", is the user agent and the field manager.
	Program string
	// QPS limits requests a second. Zero leaves the pace to the API server's flow control.
	QPS float64
}

// Object is a pointer to a Kubernetes object.
type Object interface {
	runtime.Object
	metav1.Object
}

// Client talks to the API server.
type Client struct {
	config *rest.Config
	groups map[schema.GroupVersion]*rest.RESTClient
}

// Connect makes a Client. It sends nothing.
func Connect(o Options) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.Kubeconfig
	rules.MigrationRules = nil // these would write to the user's home directory
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster to talk to: set --kubeconfig or KUBECONFIG, or run in a pod with a service account")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.UserAgent = o.Program + "/" + version.Version
	config.DisableCompression = true // it costs both sides more CPU than it saves on a cluster's own network
	if o.QPS > 0 {
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(float32(o.QPS), int(math.Ceil(o.QPS)))
	}
	return NewClient(config)
}

// NewClient makes a Client from a ready configuration. Only its RateLimiter, if
// it has one, limits requests.
func NewClient(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	for _, g := range groups {
		if err := g.addToScheme(scheme); err != nil {
			return nil, fmt.Errorf("registering %s: %w", g.GroupVersion, err)
		}
	}
	codecs := serializer.NewCodecFactory(scheme).WithoutConversion()
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("setting up the connection to the API server: %w", err)
	}
	c := &Client{config: config, groups: map[schema.GroupVersion]*rest.RESTClient{}}
	for _, g := range groups {
		gc := rest.CopyConfig(config)
		gc.GroupVersion = &g.GroupVersion
		gc.APIPath = "/apis"
		if g.Group == "" {
			gc.APIPath = "/api"
		}
		gc.NegotiatedSerializer = codecs
		gc.ContentType = g.contentType
		gc.QPS = -1
		if c.groups[g.GroupVersion], err = rest.RESTClientForConfigAndClient(gc, httpClient); err != nil {
			return nil, fmt.Errorf("making a client for %s: %w", g.GroupVersion, err)
		}
	}
	return c, nil
}

// Separate returns a client with a connection of its own and no rate limit, for
// requests that must not queue behind a burst.
func (c *Client) Separate() (*Client, error) {
	config := rest.CopyConfig(c.config)
	config.RateLimiter = nil
	// client-go shares one connection between equal configurations; a dialer makes this one differ.
	config.Dial = Dial
	return NewClient(config)
}

// WithDial returns a client with the same rate limit whose connections come from dial.
func (c *Client) WithDial(dial func(ctx context.Context, network, address string) (net.Conn, error)) (*Client, error) {
	config := rest.CopyConfig(c.config)
	config.Dial = dial
	return NewClient(config)
}

// Dial opens a connection to the API server.
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: requestTimeout, KeepAlive: requestTimeout}).DialContext(ctx, network, address)
}

// Request starts a request about one object, or about a collection if the key has no name.
func (c *Client) Request(method string, r Resource, key model.Key) *rest.Request {
	req := c.groups[r.GroupVersion].Verb(method).NamespaceIfScoped(key.Namespace, key.Namespace != "").Resource(r.Plural)
	if key.Name != "" {
		req = req.Name(key.Name)
	}
	return req
}

// Get reads the newest state of an object.
func (c *Client) Get(ctx context.Context, r Resource, key model.Key, into Object) error {
	return do(ctx, c.Request(http.MethodGet, r, key), into)
}

// Create stores a new object, and overwrites it with the server's answer.
func (c *Client) Create(ctx context.Context, r Resource, obj Object) error {
	return do(ctx, c.Request(http.MethodPost, r, model.Key{Namespace: obj.GetNamespace()}).Body(obj), obj)
}

// Update replaces an object or its subresource, and overwrites it with the server's answer.
func (c *Client) Update(ctx context.Context, r Resource, obj Object, subresource ...string) error {
	return do(ctx, c.Request(http.MethodPut, r, KeyOf(obj)).SubResource(subresource...).Body(obj), obj)
}

// Patch changes an object or its subresource. If into is not nil, it gets the result.
func (c *Client) Patch(ctx context.Context, r Resource, key model.Key, pt types.PatchType, patch []byte, into Object, subresource ...string) error {
	req := c.Request(http.MethodPatch, r, key).SubResource(subresource...).SetHeader("Content-Type", string(pt))
	return do(ctx, req.Body(patch), into)
}

// Delete removes an object.
func (c *Client) Delete(ctx context.Context, r Resource, key model.Key) error {
	return do(ctx, c.Request(http.MethodDelete, r, key), nil)
}

// KeyOf returns an object's key.
func KeyOf(obj metav1.Object) model.Key {
	return model.Key{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// do sends a request. client-go itself waits and retries when the server answers 429.
func do(ctx context.Context, req *rest.Request, into Object) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := req.Do(ctx)
	if into == nil {
		return result.Error()
	}
	return result.Into(into)
}
