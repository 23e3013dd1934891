package client

import (
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta2"
)

// Resource is a kind of object that the API server serves.
type Resource struct {
	schema.GroupVersion
	Plural string
}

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

	IPAddressPools      = Resource{v1beta1.GroupVersion, "ipaddresspools"}
	L2Advertisements    = Resource{v1beta1.GroupVersion, "l2advertisements"}
	BGPAdvertisements   = Resource{v1beta1.GroupVersion, "bgpadvertisements"}
	BGPPeers            = Resource{v1beta2.GroupVersion, "bgppeers"}
	BFDProfiles         = Resource{v1beta1.GroupVersion, "bfdprofiles"}
	Communities         = Resource{v1beta1.GroupVersion, "communities"}
	ServiceL2Statuses   = Resource{v1beta1.GroupVersion, "servicel2statuses"}
	ServiceBGPStatuses  = Resource{v1beta1.GroupVersion, "servicebgpstatuses"}
	ConfigurationStates = Resource{v1beta1.GroupVersion, "configurationstates"}
	Speakers            = Resource{heraldv1.GroupVersion, "speakers"}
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
	{v1beta1.GroupVersion, v1beta1.AddToScheme, runtime.ContentTypeJSON},
	{v1beta2.GroupVersion, v1beta2.AddToScheme, runtime.ContentTypeJSON},
	{heraldv1.GroupVersion, heraldv1.AddToScheme, runtime.ContentTypeJSON},
}
