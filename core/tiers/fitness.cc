#include "core/tiers/fitness.h"

#include <cerrno>

#include "io/base/mounts.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

Error unsupported(const std::string& path, const std::string& ability) {
  return {Failure::kUsage,
          "cannot keep data safely in " + path + ": its file system cannot " + ability,
          "choose another folder; for a mounted bucket or host, add it to the setting 'remotes' "
          "instead",
          EOPNOTSUPP};
}

// Folders are tested before any file is created, because a bucket may be mounted so that files
// cannot be deleted again.
void test_folders(const Folder& probe, const std::string& path) {
  probe.make_folder("made", 0700);
  require_of_file_system(path, "rename a folder", [&] { probe.rename("made", probe, "renamed"); });
  const Folder folder = probe.open_folder("renamed");
  require_of_file_system(path, "set permissions", [&] { folder.set_mode(0700); });
  if ((folder.status().mode & 077) != 0) throw unsupported(path, "keep a folder private");
}

void test_file(const Folder& probe, const std::string& path) {
  File file = probe.create_file("written", 0600);
  require_of_file_system(path, "write a file out of order", [&] {
    file.write(1, "b");
    file.write(0, "a");
  });
  require_of_file_system(path, "sync a file", [&] { file.sync(); });
  require_of_file_system(path, "write to a file after a sync", [&] { file.write(2, "c"); });
  file.close();
}

// A teammate could rename any folder to a probe's name. So this removes only the entries that a
// probe creates.
void remove_probe(const Folder& parent, const std::string& name) {
  if (const std::optional<Folder> probe = parent.find_folder(name)) {
    for (const std::string& inside : probe->names()) {
      if (inside == "written") probe->remove_file(inside);
      if (inside == "made" || inside == "renamed") probe->remove_empty_folder(inside);
    }
  }
  parent.remove_empty_folder(name);
}

// Removes the probe folder `own`, and the probes of this user's killed commands. A probe's name
// ends in the process token of its creator.
void clear_probes(Context& context, const Folder& folder, const std::string& own) {
  remove_probe(folder, own);
  for (const std::string& name : folder.names()) {
    if (!name.starts_with(kProbePrefix) || !is_proved_dead(name.substr(name.rfind('.') + 1)))
      continue;
    const std::optional<FileStatus> status = folder.status_of(name);
    if (status && context.is_mine(*status)) remove_probe(folder, name);
  }
}

void in_probe_folder(Context& context, const Folder& folder,
                     const std::function<void(const Folder&)>& test) {
  const std::string name = std::string(kProbePrefix) + unique_suffix() + "." + process_token();
  const auto clear = [&] { context.best_effort([&] { clear_probes(context, folder, name); }); };
  try {
    folder.make_folder(name, 0700);
    test(folder.open_folder(name));
  } catch (const Error&) {
    clear();
    throw;
  }
  clear();
}

}  // namespace

bool is_known_to_be_fit(const Folder& folder) {
  const FileSystemKind file_system = folder.file_system();
  return file_system.is_local || file_system.is_network;
}

void check_fit(Context& context, const Folder& folder, const std::string& path) {
  if (is_known_to_be_fit(folder)) return;
  // s3fs passes every test, but renames a folder by copying one object after another.
  if (mount_of(folder.status().device).type == "fuse.s3fs")
    throw unsupported(path, "rename a folder in one step");

  try {
    in_probe_folder(context, folder, [&](const Folder& probe) {
      test_folders(probe, path);
      test_file(probe, path);
    });
  } catch (const Error& error) {
    if (is_unfit(error)) throw;
    context.reporter.detail(error.what());  // Any other trouble will show in the work itself.
  }
}

bool takes_direct_io(Context& context, const Folder& folder) {
  bool is_direct = false;
  in_probe_folder(context, folder, [&](const Folder& probe) {
    BufferPool pages(context.scheduler, 1, page_bytes());
    const BufferPool::Loan page(pages);
    BulkFile file =
        BulkFile::to_write(probe, "written", probe.create_file("written", 0600), kMaxFileBytes);
    file.write(0, page.at(0));
    is_direct = file.is_direct();
  });
  return is_direct;
}

void require_of_file_system(const std::string& path, const std::string& ability,
                            const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    for (const int code : {EPERM, ENOSYS, EOPNOTSUPP, EINVAL, EXDEV, ESPIPE}) {
      if (error.code() == code) throw unsupported(path, ability);
    }
    throw;
  }
}

bool is_unfit(const Error& error) {
  return error.failure() == Failure::kUsage && error.code() == EOPNOTSUPP;
}

}  // namespace stage
