package client

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
)

// Review returns whose bearer token this is, or "" if nobody's, and whether that
// user may GET a non-resource path such as /metrics.
func (c *Client) Review(ctx context.Context, token, path string) (user string, allowed bool, err error) {
	identity := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	if err := c.Create(ctx, TokenReviews, identity); err != nil {
		return "", false, fmt.Errorf("creating a TokenReview: %w", err)
	}
	if !identity.Status.Authenticated {
		return "", false, nil
	}

	who := identity.Status.User
	access := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:                  who.Username,
		UID:                   who.UID,
		Groups:                who.Groups,
		Extra:                 make(map[string]authorizationv1.ExtraValue, len(who.Extra)),
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: path},
	}}
	for key, values := range who.Extra {
		access.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	if err := c.Create(ctx, SubjectAccessReviews, access); err != nil {
		return "", false, fmt.Errorf("creating a SubjectAccessReview: %w", err)
	}
	return who.Username, access.Status.Allowed, nil
}
