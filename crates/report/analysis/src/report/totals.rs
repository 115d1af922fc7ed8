//! Sums over findings and stacks.

use serde::{Deserialize, Serialize};

use crate::{Frame, Memory};

/// A rate of growth. Each error is half the width of the 95% interval that sampling puts on it.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Growth {
    /// Per epoch.
    pub bytes_per_epoch: i64,
    /// Its error.
    pub error_bytes: i64,
    /// Per hour, at the pace of the judged span.
    pub bytes_per_hour: i64,
    /// Its error.
    pub error_bytes_per_hour: i64,
    /// Per unit of [`Report::work`](crate::Report::work). Null without any.
    pub bytes_per_unit: Option<f64>,
}

/// The growth of one kind of memory.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct MemoryGrowth {
    /// Which.
    pub memory: Memory,
    /// How fast.
    #[serde(flatten)]
    pub growth: Growth,
}

/// The mean change per epoch over the judged span, growth or not. `kernel` is the sum of the next five.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Reconciliation {
    /// In what the kernel charges.
    pub kernel: i64,
    /// In live bytes.
    pub retained: i64,
    /// In the allocator's headers and rounding.
    pub overhead: i64,
    /// In what is freed but resident.
    pub fragmentation: i64,
    /// In pages copied by forked workers.
    pub copy_on_write: i64,
    /// In the rest.
    pub unattributed: i64,
    /// The sampling error of `retained`, and with the opposite sign of `fragmentation`.
    pub error_bytes: i64,
}

/// A line of the user's under which several findings grow.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct CommonCaller {
    /// The line.
    pub frame: Frame,
    /// The sum of those findings.
    pub bytes_per_epoch: i64,
    /// Their positions in [`Report::findings`](crate::Report::findings), in order.
    pub findings: Vec<usize>,
}

/// What the suppression rules removed.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Suppressed {
    /// The growth that they removed.
    pub bytes_per_epoch: i64,
    /// The rules that matched a stack.
    pub used: Vec<RuleUse>,
    /// The rules that matched none.
    pub unused: Vec<String>,
}

/// A suppression rule that matched.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct RuleUse {
    /// As written, such as `leak:libcuda.so`.
    pub rule: String,
    /// The growth of the stacks that it was the first to match.
    pub bytes_per_epoch: i64,
}

/// The blocks from one stack that were alive when their process ended.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Survivor {
    /// Their size.
    pub bytes: i64,
    /// Half the width of its 95% sampling interval.
    pub error_bytes: i64,
    /// Their number.
    pub blocks: i64,
    /// Their kind of memory.
    pub memory: Memory,
    /// As in a [`Finding`](crate::Finding).
    pub blame: Option<Frame>,
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// This entry sums smaller stacks with the same blame, and `frames` holds only that.
    pub rest: bool,
    /// As in a [`Finding`](crate::Finding), but absent if there was no look.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<crate::Holder>,
}
