//! Which address leads to which screen. Only a POST changes anything.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Path, State};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Form, Router};
use futures::FutureExt;
use http::Uri;

use super::site::Site;
use super::{assets, gate, live};
use crate::ui::html::frame::Page;
use crate::ui::html::problem::Problem;
use crate::ui::screens::{self, action, local, object, overview, plan, pod};
use crate::ui::session::Session;
use crate::ui::visit::Visit;
use crate::ui::workspace::Workspace;

const MAX_FORM_BYTES: usize = 32 << 10;

const TARGET: &str = "/{kind}/{namespace}/{name}";
const OBJECT: &str = "/objects/{object_kind}/{object_namespace}/{object_name}";

type Segments = Path<HashMap<String, String>>;

pub fn router(site: Arc<Site>, workspace: Option<Workspace>) -> Router {
    let screens = workspace.map_or_else(of_cluster, |workspace| of_work(workspace.into()));
    let missing = async |State(site): State<Arc<Site>>, Extension(session): Extension<Arc<Session>>| {
        site.respond(&Problem::no_such_page().page().still(), Some(&session))
    };
    screens
        .fallback(missing)
        .layer(from_fn_with_state(site.clone(), gate::identify))
        .route("/assets/{version}/{file}", get(assets::serve))
        .route("/healthz", get("ok\n"))
        .route("/sign-in", post(gate::sign_in).get(Redirect::to("/")))
        .route("/sign-out", post(gate::sign_out).get(Redirect::to("/")))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .layer(from_fn_with_state(site.clone(), gate::guard))
        .with_state(site)
}

fn of_cluster() -> Router<Arc<Site>> {
    Router::new()
        .route("/", screen(overview::show))
        .route(TARGET, screen(screens::release_or_set))
        .route(&format!("{TARGET}{OBJECT}"), screen(object::show))
        .route(&format!("{TARGET}/pods/{{object_namespace}}/{{object_name}}"), screen(pod::show))
        .route(&format!("{TARGET}/plans/{{plan}}"), screen(plan::show).post(act))
        .route(&format!("{TARGET}/{{action}}"), screen(action::confirm).post(act))
}

fn of_work(workspace: Arc<Workspace>) -> Router<Arc<Site>> {
    let of_object = workspace.clone();
    Router::new()
        .route("/", screen(move |visit| local::show(visit, workspace.clone())))
        .route(OBJECT, screen(move |visit| local::object(visit, of_object.clone())))
}

fn screen<F>(show: impl Fn(Visit) -> F + Send + Sync + 'static) -> MethodRouter<Arc<Site>>
where
    F: Future<Output = Result<Page, Problem>> + Send + 'static,
{
    let screen: live::Screen = Arc::new(move |visit| show(visit).boxed());
    get(move |State(site): State<Arc<Site>>, Extension(session), Path(segments): Segments, uri: Uri| async move {
        let here = gate::link_of(&uri);
        let visit = Visit::new(session, here.with(live::VERSION, ""), segments);
        match here.get(live::VERSION) {
            "" => live::page(&site, &screen, &visit).await,
            version => live::events(site, screen, visit, version.to_owned()),
        }
    })
}

async fn act(
    State(site): State<Arc<Site>>,
    Extension(session): Extension<Arc<Session>>,
    Path(segments): Segments,
    uri: Uri,
    Form(shown): Form<action::Shown>,
) -> Response {
    let visit = Visit::new(session, gate::link_of(&uri), segments);
    match action::act(&visit, &shown).await {
        Ok(next) => Redirect::to(&next.to_string()).into_response(),
        Err(page) => site.respond(&page, Some(&visit.session)),
    }
}
