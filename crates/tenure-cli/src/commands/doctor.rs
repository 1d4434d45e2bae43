use console::style;
use tenure_ops as ops;
use tenure_proto::answer::Finding;
use tenure_proto::{Result, Text};

use super::achieved;
use crate::output::Out;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    out: Out,
}

fn lines(finding: &Finding) -> String {
    let verdict = if finding.ok { style("ok     ").green() } else { style("missing").yellow() };
    let advice = finding.advice.as_ref().map(|advice| format!("{:22}{advice}\n", "")).unwrap_or_default();
    format!("{verdict}  {:13}{}\n{advice}", finding.name, Text::from(finding.detail.as_str()))
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut diagnosis = crate::progress::while_forking("the checks of this machine", ops::doctor);
        diagnosis.checks.extend(tenure_agents::findings());
        self.out.show(&diagnosis, |diagnosis| diagnosis.checks.iter().map(lines).collect());
        achieved(diagnosis.containment.is_some())
    }
}
