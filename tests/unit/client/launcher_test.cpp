// The launcher's readers of text. tests/e2e/launcher runs it whole.
#include <gmock/gmock.h>

#include <csignal>

#include "client/launcher/cache/outputs.h"
#include "client/launcher/cache/published_answer.h"
#include "client/launcher/cache/variables.h"
#include "client/launcher/drivers/clang.h"
#include "client/launcher/drivers/nvcc.h"
#include "client/launcher/drivers/nvcc_host.h"
#include "client/launcher/run/interruption.h"
#include "client/launcher/run/tool_version.h"
#include "support/files.h"
#include "support/temporary_folder.h"

namespace passmill::launcher {
namespace {

using testing::ElementsAre;

TEST(ClangAnswer, KeepsWordsWholeAndWarningsApart) {
  std::string printed =
      "AMD clang version 19.0.0git (x)\nTarget: t\nclang: warning: unused\n (in-process)\n"
      " \"clang\" \"a b\" \"-DX=\\\"\\$\\\\\\\"\" \"two\nlines\" \"\"\n \"ld\"\n";
  EXPECT_THAT(takeClangJobs(printed),
              ElementsAre(Command{"clang", "a b", "-DX=\"$\\\"", "two\nlines", ""}, Command{"ld"}));
  EXPECT_EQ(printed, "clang: warning: unused\n");
}

TEST(NvccLine, IsReadAsTheShellWouldOrNotAtAll) {
  EXPECT_EQ(splitShellLine(R"("$P/cicc"  -D "X=\"a b\"" --c='$P' a\ b "${P}\n")", {"P=/p"}),
            (Command{"/p/cicc", "-D", "X=\"a b\"", "--c=$P", "a b", "/p\\n"}));
  for (const char* line :
       {"gcc `date`", "gcc \"$(date)\"", "gcc $P", "gcc *.o", "gcc >x", "gcc \"a"}) {
    EXPECT_EQ(splitShellLine(line, {"P=/p"}), std::nullopt) << line;
  }
}

TEST(HostCode, IgnoresDeviceBodiesButNotRawStringsThatLookLikeThem) {
  const auto withBody = [](const std::string& before, const std::string& body) {
    return hostCodeOf(before + "\n#if 0\n" + body + "\n#endif\n)x\";\n");
  };
  EXPECT_EQ(withBody("void k();", "{ 1; }").seen, withBody("void k();", "{ 2; }").seen);
  EXPECT_NE(withBody("void k();", "{ 1; }").seen, withBody("void k();", "{\n1; }").seen);
  EXPECT_EQ(withBody("# 1 \"a\"", "{ 1; }").unnumbered,
            withBody("# 7 \"a\"", "{\n1; }").unnumbered);
  EXPECT_NE(withBody("# 1 \"a\"", "").unnumbered, withBody("# 1 \"a\" 3", "").unnumbered);
  EXPECT_NE(withBody("auto s = R\"x(", "1").unnumbered, withBody("auto s = R\"x(", "2").unnumbered);
}

TEST(HostCode, IsKeptAfterADeviceBodyThatSeemsToOpenARawString) {
  const std::string body = "#if 0\n{ f(\"COLOR\"[g(1)]); }\n#endif\n";
  EXPECT_NE(hostCodeOf(body + "int x = 1;\n").seen, hostCodeOf(body + "int x = 2;\n").seen);
  const std::string next = "#if 0\n{ f(\"(x)[g\"); }\n#endif\n";
  EXPECT_NE(hostCodeOf(body + "int x = 1;\n" + next).seen,
            hostCodeOf(body + "int x = 2;\n" + next).seen);
  EXPECT_NE(hostCodeOf(body + "int x;\n").unnumbered, hostCodeOf(body + "int y;\n").unnumbered);
}

TEST(Places, AreHiddenOnlyWhereAPathStartsWithThem) {
  const Places one("/src/build", {"/src"});
  const Places other("/b c/build", {"/b c"});
  const std::string hidden = one.hide(
      "-I/src/x /usr/src/x /src2 -fmap=/src=. \x1b[1m/src/a \x01"
      "1");
  EXPECT_EQ(other.reveal(hidden),
            "-I/b c/x /usr/src/x /src2 -fmap=/b c=. \x1b[1m/b c/a \x01"
            "1");
  EXPECT_EQ(other.forMake().reveal(one.hide("a.o: /src/a")), "a.o: /b\\ c/a");
}

TEST(Scripts, NameTheVariablesThatTheyMayRead) {
  EXPECT_THAT(variablesNamedIn("cd $PWD; exec cc $flags ${more} \"$@\" environ['EXTRA'] $1"),
              ElementsAre("EXTRA", "PATH", "flags", "more"));
}

TEST(Tools, HaveTheVersionThatAnOperatorInstalls) {
  EXPECT_EQ(versionIn("AMD clang version 19.0.0git (llvm-project roc-6.4.1 25184 c87081df)"),
            "ROCm 6.4.1");
  EXPECT_EQ(versionIn("AMD clang version 20.0.0git\n"), "AMD 20.0.0");
  EXPECT_EQ(versionIn("clang version 18.1.8 (/home/ada/llvm)"), "LLVM 18.1.8");
  EXPECT_EQ(versionIn("Cuda compilation tools, release 12.6, V12.6.85\n"), "CUDA 12.6.85");
  EXPECT_EQ(versionIn("clang version unknown"), "");
}

TEST(PublishedAnswer, IsTiedToTheCpuIfAConfigurationFileAsksForIt) {
  const TemporaryFolder folder;
  const Places places(folder.path(), {});
  const auto isTied = [&](const char* flag) {
    const std::string file = folder.path() / "clang.cfg";
    EXPECT_TRUE(replaceFile(file, flag, 0600));
    Trace question;
    question.questions.emplace(Fact::QUESTION_CONTENTS, file);
    Plan plan;
    plan.wrapped = false;
    plan.only_shells_before_driver = true;
    Inspector inspector(places, Shelf(nullptr));
    const Facts facts = factsForOtherMachines(plan, question, inspector).value();
    return std::ranges::count(facts.facts(), Fact::QUESTION_CPU, &Fact::question) > 0;
  };
  EXPECT_TRUE(isTied("-march=native"));
  EXPECT_FALSE(isTied("-march=x86-64-v2"));
}

// SIGHUP is ignored, as under nohup, so only the second signal may end the program.
void hangUpAndTerminate(const std::filesystem::path& parent) {
  std::signal(SIGHUP, SIG_IGN);
  const Interruption interruption;
  const TemporaryFolder folder("job-", parent);
  kill(getpid(), SIGHUP);
  kill(getpid(), SIGTERM);
  while (!interruption.token().stop_requested()) usleep(1000);
}

// GoogleTest runs suites of this name first, while there are no threads.
TEST(InterruptionDeathTest, EndsTheProgramOnlyAfterItHasTidiedUp) {
  const TemporaryFolder parent;
  EXPECT_EXIT(hangUpAndTerminate(parent.path()), testing::KilledBySignal(SIGTERM), "");
  EXPECT_TRUE(std::filesystem::is_empty(parent.path()));
}

}  // namespace
}  // namespace passmill::launcher
