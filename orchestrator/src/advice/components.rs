//! Principal component analysis.

use itertools::Itertools;
use nalgebra::{DMatrix, DVector};
use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Components {
    /// Those that varied.
    pub variables: Vec<String>,
    /// The one with the most variance first.
    pub components: Vec<Component>,
}

#[derive(Debug, Serialize)]
pub struct Component {
    pub variance_share: f64,
    /// Each variable's correlation with it. The largest is positive.
    pub loadings: Vec<f64>,
}

/// Less is rounding.
const LEAST: f64 = 1e-9;

/// Each variable is standardised first, since their units differ.
pub fn principal(variables: Vec<(String, Vec<f64>)>) -> Components {
    let standardise = |(name, values): (String, Vec<f64>)| {
        let values = DVector::from(values);
        let centred = values.add_scalar(-values.mean());
        Some((name, centred.try_normalize(LEAST * values.norm())?))
    };
    let (variables, columns): (Vec<_>, Vec<_>) =
        variables.into_iter().filter_map(standardise).unzip();
    if columns.is_empty() {
        return Components::default();
    }
    let standardised = DMatrix::from_columns(&columns);
    let eigen = standardised.tr_mul(&standardised).symmetric_eigen();
    let component = |(variance, direction): (&f64, nalgebra::DVectorView<f64>)| Component {
        variance_share: variance / variables.len() as f64,
        loadings: (direction * variance.sqrt().copysign(direction[direction.iamax()]))
            .as_slice()
            .into(),
    };
    let components = (eigen.eigenvalues.iter().zip(eigen.eigenvectors.column_iter()))
        .filter(|(variance, _)| **variance > LEAST)
        .sorted_by(|a, b| b.0.total_cmp(a.0))
        .map(component)
        .collect();
    Components { variables, components }
}

impl Components {
    /// A table of the first few, which hold nine tenths of the variance or fill a page's width.
    pub fn table(&self) -> Vec<Vec<String>> {
        const MOST: usize = 6;
        let mut held = 0.0;
        let is_needed = |it: &&Component| {
            held += it.variance_share;
            held - it.variance_share < 0.9
        };
        let shown: Vec<_> = self.components.iter().take(MOST).take_while(is_needed).collect();
        let name = |(it, number): (&&Component, u32)| {
            format!("PC{number}, {:.0}%", it.variance_share * 100.0)
        };
        let heading = ["loading".to_string()].into_iter().chain(shown.iter().zip(1..).map(name));
        let line = |(at, variable): (usize, &String)| {
            let loadings = shown.iter().map(|it| format!("{:+.2}", it.loadings[at]));
            [variable.clone()].into_iter().chain(loadings).collect()
        };
        [heading.collect()].into_iter().chain(self.variables.iter().enumerate().map(line)).collect()
    }
}
