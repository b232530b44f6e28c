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
  for (; end != copies.end() && end->number <= count; ++end)
    end->finish(/*readsOnly=*/false);
  copies.erase(copies.begin(), end);
}

uint64_t CommitGroups::countFinished(unsigned lane, bool readsOnly) const {
  auto first = std::ranges::partition_point(
      pending[lane], [&](const Copy &copy) { return readsOnly && copy.readsFinished; });
  return first == pending[lane].end() ? latest[lane] : first->number - 1;
}

} // namespace raddle::emulator
