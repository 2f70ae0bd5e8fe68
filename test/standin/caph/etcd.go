package caph

import (
	"context"
	"slices"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// etcd is the workload cluster's membership, which the control plane's controller reads and changes.
type etcd struct {
	pb.UnimplementedClusterServer
	pb.UnimplementedMaintenanceServer

	mu           sync.Mutex
	members      []*pb.Member
	made, leader uint64
}

func (e *etcd) add(name string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !slices.ContainsFunc(e.members, func(m *pb.Member) bool { return m.GetName() == name }) {
		e.made++
		e.members = append(e.members, &pb.Member{ID: e.made, Name: name})
	}
}

func (e *etcd) index(id uint64) int {
	return slices.IndexFunc(e.members, func(m *pb.Member) bool { return m.GetID() == id })
}

func (e *etcd) MemberList(context.Context, *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return &pb.MemberListResponse{Header: &pb.ResponseHeader{ClusterId: 1}, Members: slices.Clone(e.members)}, nil
}

func (e *etcd) MemberRemove(_ context.Context, request *pb.MemberRemoveRequest) (*pb.MemberRemoveResponse, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	i := e.index(request.GetID())
	if i < 0 {
		return nil, rpctypes.ErrGRPCMemberNotFound
	}
	e.members = slices.Delete(e.members, i, i+1)
	return &pb.MemberRemoveResponse{}, nil
}

func (e *etcd) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.index(e.leader) < 0 && len(e.members) > 0 {
		e.leader = e.members[0].GetID()
	}
	return &pb.StatusResponse{Leader: e.leader}, nil
}

func (e *etcd) MoveLeader(_ context.Context, request *pb.MoveLeaderRequest) (*pb.MoveLeaderResponse, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.index(request.GetTargetID()) < 0 {
		return nil, rpctypes.ErrGRPCBadLeaderTransferee
	}
	e.leader = request.GetTargetID()
	return &pb.MoveLeaderResponse{}, nil
}

func (e *etcd) Alarm(context.Context, *pb.AlarmRequest) (*pb.AlarmResponse, error) {
	return &pb.AlarmResponse{}, nil
}
