# The approvals of a large group come compressed, since CAPH cannot write more than 128 KiB of user data.
set -euo pipefail
approvals=/etc/storagectl/approvals.json
if [ "$(head -c 1 $approvals)" != '{' ]; then
  (umask 077 && base64 -d $approvals | gzip -d >$approvals.new)
  mv $approvals.new $approvals
fi
