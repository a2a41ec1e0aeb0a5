#include "policies/installed_files.h"

#include <gtest/gtest.h>

namespace stage {
namespace {

TEST(InstalledFiles, LieAmongPackagesOrInACondaEnvironment) {
  InstalledFiles installed;
  installed.note("envs/a/conda-meta");
  installed.note("my-conda-meta");
  installed.note("lib/python3.12/site-packages");
  installed.note("site-packages");
  installed.note("target/six-1.0.dist-info");
  for (const char* path : {"envs/a/lib/os.py", "lib/python3.12/os.py", "target/six.py",
                           "v/lib/site-packages/a.pth", "dist-packages/a/b"})
    EXPECT_TRUE(installed.contains(path)) << path;
  for (const char* path : {"model.pt", "envs/ab/c", "lib/a", "envs/a", "my-site-packages/a", ""})
    EXPECT_FALSE(installed.contains(path)) << path;

  installed.note("conda-meta");
  EXPECT_TRUE(installed.contains("model.pt"));
}

}  // namespace
}  // namespace stage
