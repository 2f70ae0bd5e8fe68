package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"go.yaml.in/yaml/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/storagectl/storagectl/internal/fault"
)

// Errors that callers tell apart with [errors.Is].
var (
	ErrNotInstalled = errors.New("its CRD is not installed")
	ErrNoConfig     = errors.New("no kubeconfig with a context was found")
	ErrNotFound     = errors.New("not found")
	ErrForbidden    = errors.New("permission denied")
)

const fieldManager = "controlctl"

// List implements [Source], in the newest version that the server has.
func (c *Client) List(ctx context.Context, kind Kind, namespace string) ([]Object, error) {
	return c.list(ctx, kind, namespace, kind.versions()...)
}

func (c *Client) list(ctx context.Context, kind Kind, namespace string, versions ...string) ([]Object, error) {
	request, err := c.request(http.MethodGet, kind, namespace, versions...)
	if err != nil {
		return nil, err
	}
	if param, value := kind.filter(); param != "" {
		request.Param(param, value)
	}
	objects, err := c.send(ctx, request)
	return objects, c.explain(err, "list", kind, kind.Resource())
}

// Get returns one object, or [ErrNotFound].
func (c *Client) Get(ctx context.Context, kind Kind, namespace, name string) (Object, error) {
	return c.get(ctx, kind, namespace, name, kind.versions()...)
}

// Exists reports whether the server has an object of o's kind and name.
func (c *Client) Exists(ctx context.Context, o Object) (bool, error) {
	_, err := c.get(ctx, o.Kind(), o.Namespace, o.Name, o.Version())
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (c *Client) get(ctx context.Context, kind Kind, namespace, name string, versions ...string) (Object, error) {
	what := kind.Name() + "/" + namespace + "/" + name
	request, err := c.request(http.MethodGet, kind, namespace, versions...)
	var objects []Object
	if err == nil {
		objects, err = c.send(ctx, request.Name(name))
		err = c.explain(err, "get", kind, what)
	}
	if err != nil && !apierrors.IsNotFound(err) && !errors.Is(err, ErrNotInstalled) {
		return Object{}, err
	}
	if len(objects) != 1 {
		return Object{}, fault.Failf("%s: %w on %s", what, ErrNotFound, c.Server).Hintf("check the namespace and --context")
	}
	return objects[0], nil
}

// Patch is a JSON merge patch.
type Patch map[string]any

// Set puts value at a path of keys and returns the patch. A nil value removes the field.
func (p Patch) Set(value any, path ...string) Patch {
	if len(path) == 1 {
		p[path[0]] = value
		return p
	}
	inner, ok := p[path[0]].(Patch)
	if !ok {
		inner = Patch{}
	}
	p[path[0]] = inner.Set(value, path[1:]...)
	return p
}

// Patch changes o in one request. With a patch that sets metadata.resourceVersion, it fails if o has changed since.
func (c *Client) Patch(ctx context.Context, o Object, patch Patch, subresource ...string) error {
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	request, err := c.write(o, types.MergePatchType, fieldManager)
	if err != nil {
		return err
	}
	_, err = c.send(ctx, request.SubResource(subresource...).Body(body))
	return c.explain(err, "patch", o.Kind(), o.String())
}

// Delete starts the deletion of o. One that is gone already is no error.
func (c *Client) Delete(ctx context.Context, o Object) error {
	request, err := c.request(http.MethodDelete, o.Kind(), o.Namespace, o.Version())
	if err != nil {
		return err
	}
	_, err = c.send(ctx, request.Name(o.Name))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return c.explain(err, "delete", o.Kind(), o.String())
}

// ApplyOptions says how to apply.
type ApplyOptions struct {
	DryRun bool // the server checks the objects and stores nothing
	Force  bool // take over fields that another manager has set to other values
}

// Apply applies objects in order, server-side and with strict validation, and stops at the first
// that fails. Fields that they leave out stay with whoever set them.
func (c *Client) Apply(ctx context.Context, options ApplyOptions, objects ...Object) error {
	for _, o := range objects {
		if _, err := c.apply(ctx, options, o); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) apply(ctx context.Context, options ApplyOptions, o Object) (Object, error) {
	body, err := yaml.Marshal(o.Node)
	if err != nil {
		return o, fmt.Errorf("%s: %w", o, err)
	}
	return c.change(ctx, options, o, types.ApplyYAMLPatchType, fieldManager, body)
}

// change sends a patch of any type, and returns the object as it then is.
func (c *Client) change(
	ctx context.Context, options ApplyOptions, o Object, patchType types.PatchType, manager string, body []byte,
) (Object, error) {
	request, err := c.write(o, patchType, manager)
	if err != nil {
		return o, err
	}
	request.Body(body)
	if options.DryRun {
		request.Param("dryRun", "All")
	}
	if options.Force {
		request.Param("force", "true")
	}
	reply, err := c.send(ctx, request)
	switch {
	case err != nil:
		return o, c.explain(err, "patch", o.Kind(), o.String())
	case len(reply) != 1:
		return o, fault.Failf("%s answered the change to %s with no object", c.Server, o).
			Hintf("check that it is a Kubernetes API server")
	}
	return reply[0], nil
}

// request asks the server which resource holds a kind, in the first of the versions that it serves.
func (c *Client) request(verb string, kind Kind, namespace string, versions ...string) (*rest.Request, error) {
	mapping, err := c.mapper.RESTMapping(kind.groupKind(), versions...)
	if meta.IsNoMatchError(err) {
		c.mapper.Reset() // its CRD may be newer than our last look
		mapping, err = c.mapper.RESTMapping(kind.groupKind(), versions...)
	}
	switch {
	case meta.IsNoMatchError(err) && len(versions) == 1 && kind.Group() != "":
		return nil, c.notInstalled(kind.Name() + " in " + kind.Group() + "/" + versions[0])
	case meta.IsNoMatchError(err):
		return nil, c.notInstalled(kind.Resource())
	case err != nil:
		return nil, c.explain(err, "list", kind, kind.Resource())
	}
	root, resource := "apis", mapping.Resource
	if resource.Group == "" {
		root = "api"
	}
	scoped := namespace != "" && mapping.Scope.Name() == meta.RESTScopeNameNamespace
	return c.rest.Verb(verb).AbsPath(root, resource.GroupVersion().String()).
		NamespaceIfScoped(namespace, scoped).Resource(resource.Resource), nil
}

func (c *Client) write(o Object, patchType types.PatchType, manager string) (*rest.Request, error) {
	request, err := c.request(http.MethodPatch, o.Kind(), o.Namespace, o.Version())
	if err != nil {
		return nil, err
	}
	return request.Name(o.Name).SetHeader("Content-Type", string(patchType)).
		Param("fieldManager", manager).Param("fieldValidation", "Strict"), nil
}

func (c *Client) send(ctx context.Context, request *rest.Request) ([]Object, error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	data, _ := result.Raw() // its error is the one above
	objects, err := Parse("the reply", data)
	if err != nil {
		return nil, fault.Failf("%w", err)
	}
	return objects, nil
}

func (c *Client) notInstalled(what string) error {
	return fault.Failf("%s does not serve %s: %w", c.Server, what, ErrNotInstalled).
		Hintf("choose the management cluster, not the workload cluster, with --kubeconfig or --context").
		Hintf(`a new management cluster needs "clusterctl init --infrastructure hetzner"`)
}

func (c *Client) explain(err error, verb string, kind Kind, what string) error {
	urlErr, unreachable := errors.AsType[*url.Error](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case unreachable:
		return fault.Failf("cannot reach the API server %s: %w", c.Server, urlErr.Err).
			Hintf("check the network, and that --kubeconfig and --context name the management cluster")
	case apierrors.IsUnauthorized(err):
		return fault.Failf("the API server %s rejects the kubeconfig's credentials", c.Server).
			Hintf("log in again, or fetch a new kubeconfig")
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot "): // RBAC's wording; webhooks say 403 too
		return fault.Failf("%w: %w", ErrForbidden, err).Hintf("ask for a role that may %s %s", verb, kind.Resource())
	case apierrors.IsConflict(err):
		return fault.Refusef("%s was changed by someone else: %w", what, err).Hintf("look at the object, then run this again")
	}
	return fault.Failf("cannot %s %s on %s: %w", verb, what, c.Server, err)
}
