// Finishes committed copies.

#include "Machine/Async.h"

#include <algorithm>

namespace raddle::emulator {

void CommitGroups::wait(unsigned lane, uint64_t allowed, bool readsOnly) {
  std::vector<Copy> &copies = pending[lane];
  auto end = std::partition_point(copies.begin(), copies.end(), [&](const Copy &copy) {
    return copy.group + allowed < committed[lane];
  });
  auto begin = copies.begin();
  if (readsOnly)
    begin = std::partition_point(begin, end, [](const Copy &copy) { return copy.readsFinished; });
  for (auto copy = begin; copy != end; ++copy) {
    copy->finish(readsOnly);
    copy->readsFinished = true;
  }
  if (!readsOnly)
    copies.erase(begin, end);
}

void CommitGroups::finishFirst(unsigned lane, uint64_t count) {
  std::vector<Copy> &copies = pending[lane];
  auto end = copies.begin();
  for (; end != copies.end() && end->number < count; ++end)
    end->finish(/*readsOnly=*/false);
  copies.erase(copies.begin(), end);
}

} // namespace raddle::emulator
