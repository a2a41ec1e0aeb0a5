#!/usr/bin/env bash
# The first process of the virtual machine that scripts/test-vm boots. It mounts each file system,
# runs the tests on it, leaves its verdict in /results, and turns the machine off.
set -euo pipefail
((BASHPID == 1)) || { echo "this runs only inside the machine of scripts/test --vm" >&2 && exit 1; }
export PATH=/usr/sbin:/usr/bin:/packages/usr/sbin:/packages/sbin:/packages/usr/bin LANG=C.UTF-8

prepare_machine() {
  mkdir -p /{dev,proc,sys,run,tmp,mnt,export,var/lib/nfs/v4recovery}
  mount -t proc proc /proc
  mount -t sysfs sys /sys
  mount -t devtmpfs dev /dev
  exec </dev/null &>/dev/ttyS1
  stty -F /dev/ttyS1 -opost
  trap 'echo o >/proc/sysrq-trigger; sleep 60 2>/dev/null' EXIT
  mkdir /dev/shm
  mount -t tmpfs shm /dev/shm
  chmod 1777 /tmp
  ln -s /proc/self/fd /dev/fd
  ln -s /run /var/run
  cp -a /share/etc /
  ln -s /proc/mounts /etc/mtab
  printf '%s\n' root:x:0:0::/:/bin/sh _rpc:x:100:65534::/:/bin/sh nobody:x:65534:65534::/:/bin/sh >/etc/passwd
  printf '%s\n' root:x:0: nogroup:x:65534: >/etc/group
  echo '127.0.0.1 localhost node1' >/etc/hosts
  hostname node1
  ip link set lo up
  modprobe --dirname /packages --all virtio_blk crc32c_generic ext4 xfs quota_v2 nfsd nfsv3 nfsv4
}

start_nfs_server() {
  [[ ! -e /etc/exports ]] || return 0
  mount /dev/vda /export
  mount -t nfsd nfsd /proc/fs/nfsd
  echo '/export 127.0.0.1(rw,sync,fsid=0,no_root_squash,no_subtree_check)' >/etc/exports
  touch /var/lib/nfs/{etab,rmtab}
  mkdir /run/rpcbind
  rpcbind
  exportfs -r
  rpc.mountd
  rpc.nfsd --grace-time 10 --lease-time 10 8
}

# With `nosharecache` each NFS mount has caches of its own, as on another node. The two of NFS 4 also
# differ in their minor version. Otherwise the server would take them for one client, and would not
# recall the first one's delegation of a file that the second writes.
mount_kind() {
  local nfs=(mount -i -t nfs -o "addr=127.0.0.1,nosharecache")
  mkdir "/mnt/$1" "/mnt/$1-second"
  [[ $1 != nfs* ]] || start_nfs_server
  case $1 in
    nfs3)
      "${nfs[@]}" -o vers=3,nolock,mountproto=tcp 127.0.0.1:/export /mnt/nfs3
      "${nfs[@]}" -o vers=3,nolock,mountproto=tcp 127.0.0.1:/export /mnt/nfs3-second
      ;;
    nfs4)
      "${nfs[@]}" -o vers=4.2,clientaddr=127.0.0.1 127.0.0.1:/ /mnt/nfs4
      "${nfs[@]}" -o vers=4.1,clientaddr=127.0.0.1 127.0.0.1:/ /mnt/nfs4-second
      ;;
    ext4) mount -o usrquota,grpquota,prjquota /dev/vdb /mnt/ext4 ;;
    xfs) mount -o usrquota,grpquota,prjquota /dev/vdc /mnt/xfs ;;
  esac
  install -d -o nobody -g nogroup "/mnt/$1/$1"
}

as_nobody() { setpriv --reuid nobody --regid nogroup --clear-groups "$@"; }

test_kind() {
  local own=quotas files left_out='^$'
  [[ $1 != nfs* ]] || own=two_clients
  [[ $1 != nfs4 ]] || left_out=_acl_
  mapfile -t files < <(sed -n 's|^test_|tests/e2e/&|p' tests/e2e/vm/selection.txt | grep -v "$left_out")
  export STAGE_TEST_FOLDER=/mnt/$1/$1 STAGE_SECOND_MOUNT=/mnt/$1-second/$1
  echo "=== $1 on Linux $(uname -r): $(findmnt -no FSTYPE,OPTIONS "/mnt/$1")"

  if [[ -e stage_tests ]]; then
    as_nobody ./stage_tests --gtest_brief=1 --gtest_color=no --gtest_filter="${contract_tests:?}" ||
      echo "$1/contract" >>/results/failed
  fi
  # Exit 5 means that the caller's -k has left no test for this pass.
  local pytest=(python3 -m pytest -q --color=no --tb=short -p no:cacheprovider -p no:xdist "${arguments[@]}")
  as_nobody "${pytest[@]}" -m 'not (system or slow)' "${files[@]}" || (($? == 5)) ||
    echo "$1/user" >>/results/failed
  # Root is needed to set quotas, and to start `stage` as several users.
  "${pytest[@]}" -m '(team or vm) and not slow' "tests/e2e/vm/test_$own.py" "${files[@]}" || (($? == 5)) ||
    echo "$1/root" >>/results/failed
}

prepare_machine
kinds=() arguments=()
# shellcheck source=/dev/null
source /share/choices.sh
cd /share
export STAGE_PROGRAM=/share/stage
for kind in "${kinds[@]}"; do
  mount_kind "$kind"
  test_kind "$kind"
done
touch /results/ended
