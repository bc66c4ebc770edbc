//! Points with intervals, and lines through them.

use super::{COLOURS, Canvas, FAINT, GRID, Heading, Scale, WIDTH, fill, number, stroke, text};
use crate::xml::Element;

pub struct Series {
    pub name: String,
    pub points: Vec<Point>,
    /// Drawn faintly behind the points.
    pub cloud: Vec<[f64; 2]>,
}

pub struct Point {
    pub at: [f64; 2],
    pub interval: Option<[f64; 2]>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A ratio against a count. Points are joined, and a line marks 1.
    Ratio,
    /// One amount against another, each up to this. A line marks where they agree.
    Agreement(f64),
}

const HEIGHT: f64 = 260.0;
const LEFT: f64 = 56.0;

pub fn draw(
    heading: &Heading,
    kind: Kind,
    series: &[Series],
    [x_name, y_name]: [&str; 2],
) -> String {
    let mut canvas = Canvas::new(heading);
    canvas.legend(series.iter().map(|it| &*it.name).enumerate(), marker);
    let (top, bottom) = (canvas.y + 6.0, canvas.y + 6.0 + HEIGHT);
    let (x, y) = scales(kind, series, top, bottom);

    canvas.add(stroke(
        y.ticks.iter().map(|it| format!("M{LEFT} {:.1}H{:.1}", y.at(*it), x.to)).collect(),
        GRID,
    ));
    y.ticks.iter().for_each(|it| canvas.add(text(LEFT - 8.0, y.at(*it) + 4.0, "end", number(*it))));
    canvas
        .add(text(-(top + bottom) / 2.0, 12.0, "middle", y_name).attr("transform", "rotate(-90)"));
    let [from, to] = if kind == Kind::Ratio { [y.at(1.0); 2] } else { [bottom, top] };
    canvas.add(
        stroke(format!("M{LEFT} {from:.1}L{:.1} {to:.1}", x.to), FAINT)
            .attr("stroke-dasharray", "4 3"),
    );

    for (at, Series { points, cloud, .. }) in series.iter().enumerate() {
        // Side by side, so that one series' intervals hide no other's.
        let nudge = if kind == Kind::Ratio {
            (at as f64 - (series.len() - 1) as f64 / 2.0) * 7.0
        } else {
            0.0
        };
        let (colour, place) = (COLOURS[at % COLOURS.len()], |[across, up]: [f64; 2]| {
            (x.at(across) + nudge, y.at(up))
        });
        let mut dots: Vec<_> =
            cloud.iter().map(|it| place(*it)).map(|(x, y)| format!("M{x:.0} {y:.0}h0")).collect();
        dots.sort();
        dots.dedup();
        canvas.add(
            stroke(dots.concat(), colour)
                .attr("stroke-width", 5)
                .attr("stroke-linecap", "round")
                .attr("opacity", 0.3),
        );
        if kind == Kind::Ratio && points.len() > 1 {
            let line: Vec<_> = points
                .iter()
                .map(|it| place(it.at))
                .map(|(x, y)| format!("{x:.1} {y:.1}"))
                .collect();
            canvas.add(stroke(format!("M{}", line.join("L")), colour).attr("stroke-width", 1.5));
        }
        for point in points {
            let (across, up) = place(point.at);
            if let Some([low, high]) = point.interval {
                // An interval that runs off the chart gets no cap there.
                let cap = if high > y.high { "" } else { "m-3 0h6" };
                canvas.add(stroke(
                    format!("M{:.1} {:.1}h6m-3 0V{:.1}{cap}", across - 3.0, y.at(low), y.at(high)),
                    colour,
                ));
            }
            canvas.add(marker(at, across, up));
        }
    }
    canvas.y = bottom;
    canvas.x_axis(&x, top, x_name);
    canvas.finish()
}

fn scales(kind: Kind, series: &[Series], top: f64, bottom: f64) -> (Scale, Scale) {
    if let Kind::Agreement(most) = kind {
        return (Scale::up_to(most, LEFT, LEFT + HEIGHT * 1.5), Scale::up_to(most, bottom, top));
    }
    let points = || series.iter().flat_map(|it| &it.points);
    let all =
        || points().map(|it| it.at).chain(series.iter().flat_map(|it| it.cloud.iter().copied()));
    let mut ticks: Vec<_> = all().map(|[x, _]| x).collect();
    ticks.sort_by(f64::total_cmp);
    ticks.dedup();
    let (low, high) = (ticks.first().copied().unwrap_or(0.0), ticks.last().copied().unwrap_or(1.0));
    let margin = ((high - low) * 0.08).max(0.25);
    // One very wide interval must not flatten all the rest.
    let highest = all().map(|[_, y]| y).fold(1.0, f64::max);
    let most = points()
        .filter_map(|it| it.interval)
        .map(|[_, high]| high.min(highest * 2.0))
        .fold(highest, f64::max);
    (
        Scale { low: low - margin, high: high + margin, from: LEFT, to: WIDTH - 16.0, ticks },
        Scale::up_to(most * 1.02, bottom, top),
    )
}

/// Shapes differ too, for print without colour.
fn marker(series: usize, x: f64, y: f64) -> Element {
    let shape = [
        "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0 -8 0",
        "m-4 -4h8v8h-8z",
        "m0 -5l5 9h-10z",
        "m0 -5l5 5l-5 5l-5 -5z",
        "m0 5l5 -9h-10z",
    ];
    fill(format!("M{x:.1} {y:.1}{}", shape[series % shape.len()]), COLOURS[series % COLOURS.len()])
}
