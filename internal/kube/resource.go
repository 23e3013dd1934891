package kube

import (
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is a kind of object that the API server serves.
type Resource struct {
	schema.GroupVersion
	Plural string
}

var (
	metallbV1beta1 = schema.GroupVersion{Group: "metallb.io", Version: "v1beta1"}
	metallbV1beta2 = schema.GroupVersion{Group: "metallb.io", Version: "v1beta2"}
	heraldV1       = schema.GroupVersion{Group: "herald.lb", Version: "v1"}
)

// The resources that Herald uses.
var (
	Services             = Resource{corev1.SchemeGroupVersion, "services"}
	Nodes                = Resource{corev1.SchemeGroupVersion, "nodes"}
	Namespaces           = Resource{corev1.SchemeGroupVersion, "namespaces"}
	Pods                 = Resource{corev1.SchemeGroupVersion, "pods"}
	Secrets              = Resource{corev1.SchemeGroupVersion, "secrets"}
	ConfigMaps           = Resource{corev1.SchemeGroupVersion, "configmaps"}
	Events               = Resource{corev1.SchemeGroupVersion, "events"}
	EndpointSlices       = Resource{discoveryv1.SchemeGroupVersion, "endpointslices"}
	Leases               = Resource{coordinationv1.SchemeGroupVersion, "leases"}
	TokenReviews         = Resource{authenticationv1.SchemeGroupVersion, "tokenreviews"}
	SubjectAccessReviews = Resource{authorizationv1.SchemeGroupVersion, "subjectaccessreviews"}

	IPAddressPools      = Resource{metallbV1beta1, "ipaddresspools"}
	L2Advertisements    = Resource{metallbV1beta1, "l2advertisements"}
	BGPAdvertisements   = Resource{metallbV1beta1, "bgpadvertisements"}
	BGPPeers            = Resource{metallbV1beta2, "bgppeers"}
	BFDProfiles         = Resource{metallbV1beta1, "bfdprofiles"}
	Communities         = Resource{metallbV1beta1, "communities"}
	ServiceL2Statuses   = Resource{metallbV1beta1, "servicel2statuses"}
	ServiceBGPStatuses  = Resource{metallbV1beta1, "servicebgpstatuses"}
	ConfigurationStates = Resource{metallbV1beta1, "configurationstates"}
	Speakers            = Resource{heraldV1, "speakers"}
)

// group is an API group that the client can talk to.
type group struct {
	schema.GroupVersion
	addToScheme func(*runtime.Scheme) error
	contentType string // custom resources have no protobuf form
}

// groups is a short list on purpose: client-go's own scheme links every API of
// Kubernetes into the program, which costs about 15 MiB of memory.
var groups = []group{
	{corev1.SchemeGroupVersion, corev1.AddToScheme, runtime.ContentTypeProtobuf},
	{discoveryv1.SchemeGroupVersion, discoveryv1.AddToScheme, runtime.ContentTypeProtobuf},
	{coordinationv1.SchemeGroupVersion, coordinationv1.AddToScheme, runtime.ContentTypeProtobuf},
	{authenticationv1.SchemeGroupVersion, authenticationv1.AddToScheme, runtime.ContentTypeProtobuf},
	{authorizationv1.SchemeGroupVersion, authorizationv1.AddToScheme, runtime.ContentTypeProtobuf},
}
