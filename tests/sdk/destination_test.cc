// What may be written, and what writing keeps.

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "rondo/host.h"
#include "tests/sdk/scratch_folder.h"

namespace rondo::testing {
namespace {

class DestinationTest : public ScratchFolder {
 protected:
  static std::span<const std::byte> BytesIn(std::string_view text) {
    return std::as_bytes(std::span(text));
  }
  static Status Put(const std::string& path, std::string_view text) {
    Result<Destination> file = Destination::Claim(path);
    return file.ok() ? file->Replace(BytesIn(text)) : file.status();
  }
};

TEST_F(DestinationTest, RefusesAnotherFileOfTheJobByAnyName) {
  Write("data", "kept");
  std::filesystem::create_directory("sub");
  std::filesystem::create_symlink("../data", "sub/soft");
  std::filesystem::create_hard_link("data", "hard");
  std::filesystem::create_directory_symlink(".", "here");
  std::filesystem::create_symlink("planned", "dangling");
  const int appending = open("data", O_WRONLY | O_APPEND);
  const std::string others[] = {"", "data", "planned"};
  for (const std::string& name :
       std::vector<std::string>{"data", "sub/../data", "sub/soft", "hard", "here/data", "dangling",
                                "here/planned", "/dev/fd/" + std::to_string(appending)})
    EXPECT_ERROR(Destination::Claim(name, others).status(), "named for two purposes");
  close(appending);
  EXPECT_OK(Destination::Claim("sub/data", others).status());
  const std::string devices[] = {"/dev/null"};
  EXPECT_OK(Destination::Claim("/dev/null", devices).status());
}

TEST_F(DestinationTest, ChangesNothingUntilCommitAndLeavesNothingBehind) {
  Write("file", "old");
  Write("file.partial", "the user's");
  {
    Destination file = Must(Destination::Claim("file"));
    ASSERT_OK(file.Write(BytesIn("new")));
  }
  EXPECT_EQ(Read("file"), "old");
  ASSERT_OK(Put("file", "new"));
  EXPECT_EQ(Read("file"), "new");
  EXPECT_EQ(Read("file.partial"), "the user's");
  EXPECT_THAT(Names(), ::testing::ElementsAre("file", "file.partial"));
  EXPECT_OK(Put(std::string(255, 'n'), "the longest name"));
}

TEST_F(DestinationTest, AClaimHoldsAcrossCommitsUntilItEnds) {
  std::filesystem::create_symlink("file", "link");
  {
    Destination file = Must(Destination::Claim("file"));
    for (const char* text : {"one", "two"}) {
      EXPECT_ERROR(Put("link", "rival"), "another run is using it");
      ASSERT_OK(file.Replace(BytesIn(text)));
      EXPECT_ERROR(Put("file", "rival"), "another run is using it");
      EXPECT_EQ(Read("file"), text);
    }
  }
  EXPECT_OK(Put("file", "next"));
}

TEST_F(DestinationTest, AKilledRunLeavesNoClaim) {
  if (const pid_t child = fork(); child != 0) {
    waitpid(child, nullptr, 0);
  } else {
    Result<Destination> file = Destination::Claim("file");
    if (file.ok() && file->Write(BytesIn("half of something long")).ok()) raise(SIGKILL);
    _exit(1);
  }
  ASSERT_THAT(Names(), ::testing::ElementsAre(".file.partial"));
  ASSERT_OK(Put("file", "whole"));
  EXPECT_EQ(Read("file"), "whole");
  EXPECT_THAT(Names(), ::testing::ElementsAre("file"));
}

TEST_F(DestinationTest, KeepsOwnerAndModeAndRefusesAReadOnlyFile) {
  Write("file", "old");
  if (geteuid() == 0) {
    ASSERT_EQ(chown("file", 1234, 5678), 0);
  }
  ASSERT_EQ(chmod("file", 0750), 0);
  const auto attributes = [] {
    struct stat info = {};
    EXPECT_EQ(stat("file", &info), 0);
    return std::tuple(info.st_uid, info.st_gid, info.st_mode);
  };
  const auto before = attributes();
  ASSERT_OK(Put("file", "new"));
  EXPECT_EQ(attributes(), before);

  Destination claimed = Must(Destination::Claim("file"));
  ASSERT_EQ(chmod("file", 0444), 0);
  EXPECT_ERROR(claimed.Replace(BytesIn("newer")), "read-only");
  claimed = Must(Destination::Claim("other"));
  EXPECT_ERROR(Put("file", "newer"), "read-only");
  EXPECT_EQ(Read("file"), "new");
}

TEST_F(DestinationTest, WritesThroughLinksThatLeadNowhereYet) {
  std::filesystem::create_directory("sub");
  std::filesystem::create_symlink("sub/second", "first");
  std::filesystem::create_symlink("file", "sub/second");
  ASSERT_OK(Put("first", "new"));
  EXPECT_EQ(Read("sub/file"), "new");
  EXPECT_TRUE(std::filesystem::is_symlink("first") && std::filesystem::is_symlink("sub/second"));
  std::filesystem::create_symlink("loop", "loop");
  EXPECT_ERROR(Put("loop", "new"), "cannot write 'loop'");
  EXPECT_ERROR(Put("sub", "new"), "it is a folder");
}

TEST_F(DestinationTest, WritesToDescriptorsAndPipesAsTheyAre) {
  Write("file", "old ");
  const int appending = open("file", O_WRONLY | O_APPEND);
  std::filesystem::create_symlink("/dev/fd/" + std::to_string(appending), "link");
  ASSERT_OK(Put("link", "new"));
  close(appending);
  EXPECT_EQ(Read("file"), "old new");

  ASSERT_EQ(mkfifo("pipe", 0600), 0);
  const int reader = open("pipe", O_RDONLY | O_NONBLOCK);
  ASSERT_OK(Put("pipe", "new"));
  char text[8] = {};
  EXPECT_EQ(read(reader, text, sizeof text), 3);
  EXPECT_STREQ(text, "new");
  EXPECT_ERROR(Put("/dev/fd/" + std::to_string(reader), "new"), "not open for writing");
  close(reader);
  EXPECT_TRUE(std::filesystem::is_fifo("pipe"));
}

}  // namespace
}  // namespace rondo::testing
