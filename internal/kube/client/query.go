package client

import (
	"context"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/herald-lb/herald/internal/model"
)

// pageSize bounds how many whole objects are in memory at once during a list.
const pageSize = 500

// Query selects objects of one resource.
type Query struct {
	Resource
	Namespace string // empty for all
	Fields    string // a field selector
	Labels    string // a label selector
}

// Named selects one object.
func Named(r Resource, namespace, name string) Query {
	return Query{Resource: r, Namespace: namespace, Fields: "metadata.name=" + name}
}

// Each visits the newest state of every object that the query selects, a page at
// a time. It returns the resource version of that state.
func Each[O Object](ctx context.Context, c *Client, q Query, visit func(O)) (string, error) {
	options := metav1.ListOptions{Limit: pageSize}
	for {
		page, err := c.page(ctx, q, options)
		if err != nil {
			return "", err
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			obj, ok := item.(O)
			if !ok {
				return fmt.Errorf("listing %s: got a %T", q.Plural, item)
			}
			visit(obj)
			return nil
		})
		if err != nil {
			return "", err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return "", fmt.Errorf("listing %s: %w", q.Plural, err)
		}
		if options.Continue = list.GetContinue(); options.Continue == "" {
			return list.GetResourceVersion(), nil
		}
	}
}

func (c *Client) page(ctx context.Context, q Query, options metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	page, err := c.query(q, options).Do(ctx).Get()
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("the cluster has no resource %s.%s: apply Herald's CRDs (manifests/crds.yaml): %w", q.Plural, q.Group, err)
	}
	return page, err
}

// Watch starts a watch of what the query selects.
func (c *Client) Watch(ctx context.Context, q Query, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	return c.query(q, options).Watch(ctx)
}

func (c *Client) query(q Query, options metav1.ListOptions) *rest.Request {
	options.FieldSelector, options.LabelSelector = q.Fields, q.Labels
	return c.Request(http.MethodGet, q.Resource, model.Key{Namespace: q.Namespace}).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}
