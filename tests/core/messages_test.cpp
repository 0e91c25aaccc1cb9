#include "core/messages.hpp"

#include <gtest/gtest.h>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "serialization/archive.hpp"

namespace wolfepack::test {
namespace {

std::string in_brackets(const Option& option) {
  return "[" + option.name + ":" + option.value + "]";
}

TEST(Messages, OptionsKeepTheirIdentityWithinOtherTexts) {
  const Text inner = say("pass {} or {}", option::resume, job_key("model.l2", "0"));
  const Message message = as_warning("code", "{:.1f}: {}, in {}", 0.25, inner, "model.l2 --resume");
  const std::string expected =
      "Warning: 0.2: pass [resume:true] or [model.l2:0], in model.l2 --resume";
  EXPECT_EQ(message.line(in_brackets), expected);
  EXPECT_EQ(decode<Message>(encode(message)).line(in_brackets), expected);
}

TEST(Messages, AFailureKeepsItsOptions) {
  try {
    reject("choose another {}", option::out);
  } catch (const InputError& error) {
    EXPECT_STREQ(error.what(), "choose another `out`");
    EXPECT_EQ(Failure::current("it").sentence.spelled(in_brackets), "choose another [out:]");
  }
}

TEST(Messages, NothingInATextCanControlATerminal) {
  const std::string name = "a\x1b[2J\xc2\x9b" + std::string({'\xe2', '\x80', '\xae'}) + "\xff\r é";
  EXPECT_EQ(say("{}\n{}", name, option::out("\x07")).spelled(),
            "a\\x1b[2J\\u009b\\u202e\\xff\\x0d é\nout = \\x07");
  EXPECT_EQ(printable("a\nb"), "a\\x0ab");
  EXPECT_EQ(printable(std::string(79, 'a') + "éé"), std::string(79, 'a') + "...");
}

}  // namespace
}  // namespace wolfepack::test
