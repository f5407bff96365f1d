//! Reads a container's memory and CPU limits from the files of cgroup v1 and v2.
//!
//! The sysinfo crate is not used for this, because it ignores `memory.high` and counts page cache as used.

use std::fs;

use camino::{Utf8Path, Utf8PathBuf};

use crate::MemoryLimit;

/// The files that may hold a memory limit. The first two are from cgroup v2, and the last is from v1.
const MEMORY_LIMIT_FILES: [&str; 3] = ["memory.max", "memory.high", "memory.limit_in_bytes"];

/// In cgroup v1, this field of `memory.stat` includes the limits of parents that a container cannot see.
const INHERITED_LIMIT_FIELD: &str = "hierarchical_memory_limit";

/// The cgroups that apply to a process.
pub(crate) struct Cgroups {
    /// The folders of the process's own groups and of all their visible parents. Any may set a limit.
    dirs: Vec<Utf8PathBuf>,
}

impl Cgroups {
    /// Returns `None` on systems other than Linux.
    pub(crate) fn of_this_process() -> Option<Self> {
        if cfg!(target_os = "linux") { Some(Self::read("/".into())) } else { None }
    }

    /// `filesystem_root` is `/`, except in tests, which pass a folder of recorded files.
    fn read(filesystem_root: &Utf8Path) -> Self {
        let process_dir = filesystem_root.join("proc/self");
        let memberships = fs::read_to_string(process_dir.join("cgroup")).unwrap_or_default();
        let mountinfo = fs::read_to_string(process_dir.join("mountinfo")).unwrap_or_default();

        let mut dirs = Vec::new();
        for mount in mountinfo.lines().filter_map(Mount::parse) {
            let Some(group) = mount.find_own_group(&memberships) else {
                continue;
            };
            let mount_dir = filesystem_root.join(mount.mount_point.trim_start_matches('/'));
            let relative_group = group.strip_prefix(mount.mounted_group).unwrap_or("".into());
            dirs.extend(relative_group.ancestors().map(|ancestor| mount_dir.join(ancestor)));
        }
        Self { dirs }
    }

    /// Returns the memory limit that has the least memory remaining.
    pub(crate) fn tightest_memory_limit(&self) -> Option<MemoryLimit> {
        self.dirs.iter().flat_map(|dir| read_memory_limits(dir)).min_by_key(MemoryLimit::remaining_bytes)
    }

    /// Returns the smallest CPU quota, rounded down to whole CPUs but never below one.
    pub(crate) fn cpu_quota(&self) -> Option<usize> {
        self.dirs.iter().filter_map(|dir| read_cpu_quota(dir)).min()
    }
}

/// One line of `/proc/self/mountinfo`.
struct Mount<'a> {
    /// For a cgroup filesystem, the group that appears at the mount point. In Docker it is the container's.
    mounted_group: &'a str,
    mount_point: &'a str,
    /// The fields after the dash: the filesystem's type, its source and its options.
    filesystem_fields: Vec<&'a str>,
}

impl<'a> Mount<'a> {
    /// Parses a line such as `30 24 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw`.
    fn parse(line: &'a str) -> Option<Self> {
        let (location, filesystem) = line.split_once(" - ")?;
        let mut location_fields = location.split(' ').skip(3);
        let mounted_group = location_fields.next()?;
        let mount_point = location_fields.next()?;
        Some(Self { mounted_group, mount_point, filesystem_fields: filesystem.split(' ').collect() })
    }

    /// Returns the process's group in this mount. `memberships` is the content of `/proc/self/cgroup`,
    /// whose lines read `ID:CONTROLLERS:GROUP`.
    fn find_own_group<'m>(&self, memberships: &'m str) -> Option<&'m Utf8Path> {
        for line in memberships.lines() {
            let fields: Vec<_> = line.splitn(3, ':').collect();
            if let [_id, controllers, group] = fields[..]
                && self.has_limits_for(controllers)
            {
                return Some(Utf8Path::new(group));
            }
        }
        None
    }

    /// Whether this mount holds the memory or CPU limits of a membership with these `controllers`.
    fn has_limits_for(&self, controllers: &str) -> bool {
        match self.filesystem_fields[..] {
            // cgroup v2 has one hierarchy for everything, and its membership lists no controllers.
            ["cgroup2", ..] => controllers.is_empty(),
            ["cgroup", _source, options] => controllers
                .split(',')
                .filter(|controller| ["memory", "cpu"].contains(controller))
                .any(|controller| options.split(',').any(|option| option == controller)),
            _ => false,
        }
    }
}

/// Returns every memory limit that the group in `dir` sets.
fn read_memory_limits(dir: &Utf8Path) -> Vec<MemoryLimit> {
    let memory_stat = fs::read_to_string(dir.join("memory.stat")).unwrap_or_default();
    let used_bytes = read_used_bytes(dir, &memory_stat);

    let mut limits = Vec::new();
    for file_name in MEMORY_LIMIT_FILES {
        if let Some(limit_bytes) = read_number(dir, file_name) {
            limits.push(MemoryLimit { limit_bytes, used_bytes, source: file_name.to_owned() });
        }
    }
    if let Some(limit_bytes) = stat_field(&memory_stat, INHERITED_LIMIT_FIELD) {
        limits.push(MemoryLimit { limit_bytes, used_bytes, source: INHERITED_LIMIT_FIELD.to_owned() });
    }
    limits
}

/// Returns the group's memory use without page cache, which the kernel reclaims when memory is needed.
fn read_used_bytes(dir: &Utf8Path, memory_stat: &str) -> u64 {
    let usage = read_number(dir, "memory.current").or_else(|| read_number(dir, "memory.usage_in_bytes"));
    let mut used_bytes = usage.unwrap_or(0);
    for field in ["inactive_file", "active_file"] {
        // In cgroup v1, only the `total_` fields include the group's children.
        let cache_bytes =
            stat_field(memory_stat, &format!("total_{field}")).or_else(|| stat_field(memory_stat, field));
        used_bytes = used_bytes.saturating_sub(cache_bytes.unwrap_or(0));
    }
    used_bytes
}

fn stat_field(memory_stat: &str, name: &str) -> Option<u64> {
    memory_stat.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

fn read_cpu_quota(dir: &Utf8Path) -> Option<usize> {
    // cgroup v2 has both numbers in one file, and v1 has a file for each.
    let (quota, period): (u64, u64) = match fs::read_to_string(dir.join("cpu.max")) {
        Ok(line) => {
            let (quota, period) = line.trim().split_once(' ')?;
            (quota.parse().ok()?, period.parse().ok()?)
        }
        Err(_) => (read_number(dir, "cpu.cfs_quota_us")?, read_number(dir, "cpu.cfs_period_us")?),
    };
    Some(quota.checked_div(period)?.max(1) as usize)
}

/// Reads a file that holds one number. The values `max` and `-1`, which mean no limit, give `None`.
fn read_number(dir: &Utf8Path, file_name: &str) -> Option<u64> {
    fs::read_to_string(dir.join(file_name)).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use gpuwheel_model::size::GIB;

    use super::*;

    /// Returns the memory limit and the CPU quota of a machine that has only `files`.
    fn limits_from_files(files: &[(&str, &str)]) -> (Option<MemoryLimit>, Option<usize>) {
        let temp_dir = tempfile::tempdir().unwrap();
        let root = Utf8Path::from_path(temp_dir.path()).unwrap();
        for (name, content) in files {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), content).unwrap();
        }

        let cgroups = Cgroups::read(root);
        (cgroups.tightest_memory_limit(), cgroups.cpu_quota())
    }

    const V2_MOUNT: (&str, &str) =
        ("proc/self/mountinfo", "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");

    #[test]
    fn v2_uses_the_tightest_ancestor_and_does_not_count_page_cache() {
        let (limit, cpus) = limits_from_files(&[
            V2_MOUNT,
            ("proc/self/cgroup", "0::/pod/job\n"),
            ("sys/fs/cgroup/pod/job/memory.max", "17179869184\n"),
            ("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n"),
            ("sys/fs/cgroup/pod/memory.max", "max\n"),
            ("sys/fs/cgroup/pod/memory.high", "8589934592\n"),
            ("sys/fs/cgroup/pod/memory.current", "7516192768\n"),
            ("sys/fs/cgroup/pod/memory.stat", "anon 1\ninactive_file 4294967296\nactive_file 2147483648\n"),
            ("sys/fs/cgroup/pod/cpu.max", "350000 100000\n"),
        ]);

        assert_eq!(
            limit,
            Some(MemoryLimit { limit_bytes: 8 * GIB, used_bytes: GIB, source: "memory.high".into() })
        );
        assert_eq!(cpus, Some(3));
    }

    #[test]
    fn v1_in_docker_finds_its_group_at_the_mount_point() {
        let mounts = "1 0 0:1 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n\
                      2 0 0:2 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n";
        let (limit, cpus) = limits_from_files(&[
            ("proc/self/mountinfo", mounts),
            ("proc/self/cgroup", "5:cpuset:/other\n4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "4294967296\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "3221225472\n"),
            ("sys/fs/cgroup/memory/memory.stat", "inactive_file 5\ntotal_inactive_file 2147483648\n"),
            ("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n"),
            ("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
        ]);

        assert_eq!(limit.unwrap().remaining_bytes(), 3 * GIB);
        assert_eq!(cpus, Some(1));
    }

    #[test]
    fn missing_or_unlimited_cgroups_give_no_limits() {
        assert_eq!(limits_from_files(&[]), (None, None));

        let unlimited = [V2_MOUNT, ("proc/self/cgroup", "0::/\n"), ("sys/fs/cgroup/memory.max", "max\n")];
        assert_eq!(limits_from_files(&unlimited), (None, None));
    }
}
