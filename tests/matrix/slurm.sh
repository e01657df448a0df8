#!/usr/bin/env bash
# slurm.sh DIRECTORY: starts a Slurm of two nodes, and runs jobs on it. It must be the first process
# of new network, mount, host name and process namespaces, as run.sh makes it.
set -euo pipefail
root="$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")"
(($$ == 1)) || exit 2
cd "$1"
export PATH="$root/build/bin:$PATH:/usr/sbin:/sbin" SLURM_CONF="$PWD/slurm.conf"
export JITSTAGER_CACHE="$PWD/cache"
# The nodes share this host's few cores, and their MPI must talk over the network.
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp
work="$PWD"
trap 'echo "The test of Slurm failed at line $LINENO." >&2; tail -n 30 "$work"/{*.log,*/*.out} >&2' ERR

hostname head
printf '%s\n' "127.0.0.1 localhost" "10.9.0.9 head" "10.9.0.1 node1" "10.9.0.2 node2" >hosts
mount --bind hosts /etc/hosts
mount -t tmpfs run /run
ip link set lo up
ip link add switch type bridge
ip address add 10.9.0.9/24 dev switch
ip link set switch up

# Memory is a resource here, as on most clusters, so a step that asks for none takes the job's all.
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=head
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool-%n
SlurmdLogFile=$PWD/%n.log
TmpFS=/dev/shm
SlurmdPidFile=$PWD/%n.pid
SlurmctldPidFile=$PWD/head.pid
NodeName=node[1-2] CPUs=3 RealMemory=16000
PartitionName=all Nodes=ALL Default=YES
END
echo CgroupPlugin=cgroup/v1 >cgroup.conf
slurmctld -D >head.log 2>&1 &
for n in 1 2; do
  ip netns add "node$n"
  ip link add "port$n" type veth peer name ib0 netns "node$n"
  ip link set "port$n" master switch up
  ip -n "node$n" address add "10.9.0.$n/24" dev ib0
  ip -n "node$n" link set ib0 up
  ip -n "node$n" link set lo up
  mkdir "spool-node$n"
  nsenter --net="/run/netns/node$n" unshare --uts --ipc --mount sh -c \
    "hostname node$n && mount -t tmpfs shm /dev/shm && exec slurmd -D" >/dev/null 2>&1 &
done
until [[ "$(sinfo --noheader --format '%D %t')" == "2 idle" ]]; do sleep 0.2; done

echo "== the example job"
mkdir example
cd example
sed 's/^run 10000/run 2000/' "$root/apps/examples/in.restartable" >in.restartable
sbatch --wait --nodes=2 --ntasks=6 "$root/apps/examples/slurm.sh"
cat slurm-*.out
[[ "$(jitstager export out --to csv | tail -n +2 | cut -d, -f2 | uniq | xargs)" == "$(seq -s ' ' 0 100 2000)" ]]
# Had the two steps run one after the other, the taps would have spilled.
[[ "$(cat slurm-*.out)" != *spilled* ]]
grep '^stored 0 steps' slurm-*.out
cd ..

echo "== stagers on two nodes refuse loopback"
status=0
srun --mpi=pmix --nodes=2 jitstager stage -o refused >refused.log 2>&1 || status=$?
((status == 2))
grep 'ib0 (10.9.0.1)' refused.log

echo "== srun as the launcher"
mkdir launcher
cd launcher
lmp -in "$root/apps/examples/in.void" -var steps 200 -var every 100 -screen none
sbatch --wait --nodes=2 --ntasks=6 --wrap "jitstager doctor --launcher 'srun --mpi=pmix' --interface ib0 &&
  jitstager replay void.dump --stagers 2 --launcher 'srun --mpi=pmix' -o out"
cat slurm-*.out
jitstager replay void.dump -o plain
cmp <(jitstager export out --to csv) <(jitstager export plain --to csv)
