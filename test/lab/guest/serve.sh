# Runs the jobs whose names arrive on the virtio port, and answers with their exit codes.
export PATH=/run/lab-bin:/usr/local/bin:/usr/sbin:/usr/bin
cp -r /lab/bin /run/lab-bin
exec 3<>"$(ls /dev/vport*p1)"
echo ready >&3
while read -r job <&3; do
  BASH_ENV=/lab/lib.sh bash -eo pipefail "/lab/$job.sh" </dev/null >/run/job.out 2>/run/job.err 3>&-
  code=$?
  cat /run/job.out >"/lab/$job.out"
  cat /run/job.err >"/lab/$job.err"
  echo $code >&3
done
